package workflows

import (
	"compress/gzip"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
)

// Each folder holds the histories of one release, and stays for good: a run that
// was open under that release must go on under this one.
func TestRecordedHistoriesReplay(t *testing.T) {
	paths, err := filepath.Glob("testdata/histories/*/*.json.gz")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	kinds, err := Kinds()
	require.NoError(t, err)
	for _, path := range paths {
		f, err := os.Open(path)
		require.NoError(t, err)
		unpacked, err := gzip.NewReader(f)
		require.NoError(t, err)
		history, err := client.HistoryFromJSON(unpacked, client.HistoryJSONOptions{})
		require.NoError(t, err)
		require.NoError(t, f.Close())

		started := history.GetEvents()[0].GetWorkflowExecutionStartedEventAttributes()
		replayer := worker.NewWorkflowReplayer()
		Register(replayer, kinds)
		assert.NoError(t, replayer.ReplayWorkflowHistoryWithOptions(log.NewStructuredLogger(slog.New(slog.DiscardHandler)), history,
			worker.ReplayWorkflowHistoryOptions{OriginalExecution: workflow.Execution{ID: started.GetWorkflowId(), RunID: started.GetOriginalExecutionRunId()}}), path)
	}
}

func TestWorkflowsAndStarterLinkNoCodeThatDoesTheWork(t *testing.T) {
	linked, err := exec.Command("go", "list", "-deps", ".", "../starter").Output()
	require.NoError(t, err)
	require.Contains(t, string(linked), "longhaul/internal/wire")
	assert.NotRegexp(t, `k8s\.io/client-go|aws-sdk-go|longhaul/activities|longhaul/internal/(generator|proc|store)`, string(linked))
}
