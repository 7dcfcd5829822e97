package cli

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/longhaul-tests/longhaul/catalog"
	"github.com/longhaul-tests/longhaul/internal/base/text"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/starter"
	"github.com/longhaul-tests/longhaul/step"
)

func invoke(t *testing.T, code int, stdin string, args ...string) (stdout, stderr string) {
	t.Helper()
	var out, errs strings.Builder
	a := &app{stdin: strings.NewReader(stdin), stdout: &out, stderr: &errs}
	require.Equal(t, code, a.execute(t.Context(), args), errs.String())
	return out.String(), errs.String()
}

func planOf(t *testing.T, args ...string) (plan protocol.Plan) {
	out, _ := invoke(t, 0, "", append([]string{"validate", "--json"}, args...)...)
	require.NoError(t, json.Unmarshal([]byte(out), &plan))
	return plan
}

func TestServeSoakIsAsSpecified(t *testing.T) {
	plan := planOf(t, "serve-soak")
	assert.Equal(t, &protocol.LocalCluster{Nodes: 5, CPUs: 8, ObjectStoreMB: 100}, plan.Cluster.Local)
	assert.JSONEq(t, `{"app": "echo", "replicas": 30, "batch": 16, "batch_wait": "10ms", "sleep": "10ms"}`, string(plan.Steps[1].Config))
	var load step.Load
	require.NoError(t, json.Unmarshal(plan.Steps[4].Config, &load))
	assert.Equal(t, 360, load.Connections)
	assert.Equal(t, 24*time.Hour, load.Duration.Std())
	assert.Equal(t, time.Hour, load.Round.Std())
	assert.True(t, planOf(t, "serve-soak", "--set", "duration=forever", "--set", "tool=hey").Steps[4].OpenEnded)
}

func TestEveryBuiltInTestHasASmokeSizeAndWorksAsAFile(t *testing.T) {
	for _, name := range catalog.Names() {
		want := planOf(t, name, "--size", "smoke")
		source, _ := invoke(t, 0, "", "tests", name)
		utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(source)
		require.NoError(t, err)
		for _, text := range []string{source, "\ufeff" + strings.ReplaceAll(source, "\n", "\r\n"), utf16} {
			path := filepath.Join(t.TempDir(), "copy.yaml")
			require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
			got := planOf(t, path, "--size", "smoke")
			got.TestDigest = ""
			assert.Equal(t, want, got)
		}
	}
}

func TestAWrongCommandLineExits10(t *testing.T) {
	for _, args := range [][]string{
		{"runn"}, {"run"}, {"run", "serve-soak", "--sise=x"}, {"validate", "serve-sok"}, {"validate", "serve-soak", "--set", "x"},
		{"tests", "x"}, {"bisect", "serve-soak"}, {"bisect", "serve-soak", "--param=x", "--fresh", "--trust-tags"},
		{"run", "serve-soak", "--keep=forever"}, {"stats", "-", "--skip=x"},
	} {
		out, errs := invoke(t, 10, "", args...)
		assert.Empty(t, out)
		assert.True(t, strings.HasPrefix(errs, "longhaul: "), errs)
	}
}

func TestCompletionOffersTheBuiltInTests(t *testing.T) {
	out, _ := invoke(t, 0, "", "__complete", "run", "serve")
	assert.Contains(t, out, "serve-soak\n")
}

func TestNumbersNeverRoundAShareUpToOne(t *testing.T) {
	for value, want := range map[float64]string{0: "0", 1: "1", 0.99999912: "0.99999912", 0.9969032: "0.9969", 224.04: "224", 8640000: "8640000", -0.0125: "-0.0125"} {
		assert.Equal(t, want, text.Number(value))
	}
}

func TestTheScreenFitsTheTerminalAndTextStaysText(t *testing.T) {
	status := starter.Status{Open: true, Progress: "step 31 of 50", Record: result.Record{Test: "t\x1b]0;x\a", StartedAt: time.Now()}}
	status.Record.Steps = make([]result.Step, 50)
	status.Record.Steps[30] = result.Step{ID: "traffic", Status: result.Running, StartedAt: time.Now()}
	var out strings.Builder
	view := &screenView{out: &out, live: map[string]protocol.Live{}, size: func() (int, int) { return 60, 12 }}
	view.show(status, map[string]protocol.Live{"traffic": {Load: &protocol.LiveLoad{ElapsedS: 900, PlannedS: 3600, Requests: 900, Failures: 2, Rate: 104.5, P99MS: 81}}})

	screen := strings.TrimPrefix(out.String(), "\r\x1b[J")
	assert.NotContains(t, screen, "\x1b")
	assert.Equal(t, 10, strings.Count(screen, "\n"))
	assert.Contains(t, screen, "███████░░░░░░░░░░░░░░░░░░░░░░░ 25%, 45m left\n    104.5 req/s, p99 81 ms, 2 errors in 900 requests\n")
}
