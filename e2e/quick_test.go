package e2e

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var all = flag.Bool("all", false, "run all the tests that a plain go test leaves out")

// quickTests are those of a plain `go test`. They need only what longhaul installs by itself, and no
// root. They share five minutes on two cores with the unit tests, so none may have a gate on speed.
// Any other test runs under -all.
var quickTests = []string{
	"TestTheQuickTestsExist",
	"TestAStandingServerAndWorker",
	"TestARunSurvivesKills",
	"TestCtrlCCancelsAndSavesTheFiguresSoFar",
	"TestVerdicts",
	"TestRetryRunsOnlyWhatDidNotPass",
	"TestTheStoreOfAReleaseOpens",
}

// selectTests leaves the choice to -run, if that is given. Under -short it selects
// nothing, so that `go test` says "no tests to run".
func selectTests() {
	quick := "^(" + strings.Join(quickTests, "|") + ")$"
	switch {
	case testing.Short():
		_ = flag.Set("test.run", "^$")
	case flag.Lookup("test.run").Value.String() != "":
	case *all:
		if skipped := flag.Lookup("test.skip").Value.String(); skipped != "" {
			quick += "|" + skipped
		}
		_ = flag.Set("test.skip", quick)
	default:
		fmt.Println("These are the quick tests. -all runs the others.")
		_ = flag.Set("test.run", quick)
	}
}

func TestTheQuickTestsExist(t *testing.T) {
	files, err := filepath.Glob("*_test.go")
	require.NoError(t, err)
	var source []byte
	for _, file := range files {
		content, err := os.ReadFile(file)
		require.NoError(t, err)
		source = append(source, content...)
	}
	for _, name := range quickTests {
		assert.True(t, strings.Contains(string(source), "\nfunc "+name+"("), name)
	}
}
