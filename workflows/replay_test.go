package workflows

import (
	"bytes"
	"compress/gzip"
	"context"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/longhaul-tests/longhaul/step"
)

// A folder holds the histories of the release that it is named after: a run that was
// open under that release must go on under this code.
func TestRecordedHistoriesReplay(t *testing.T) {
	paths, err := filepath.Glob("testdata/histories/*/*.json.gz")
	require.NoError(t, err)
	kinds, err := Kinds(recordedOwnKinds()...)
	require.NoError(t, err)
	recorded := map[string]bool{}
	for _, path := range paths {
		history := readHistory(t, path)
		started := history.GetEvents()[0].GetWorkflowExecutionStartedEventAttributes()
		recorded[started.GetWorkflowType().GetName()] = true
		replayer := worker.NewWorkflowReplayer()
		Register(replayer, kinds)
		assert.NoError(t, replayer.ReplayWorkflowHistoryWithOptions(log.NewStructuredLogger(slog.New(slog.DiscardHandler)), history,
			worker.ReplayWorkflowHistoryOptions{OriginalExecution: workflow.Execution{ID: started.GetWorkflowId(), RunID: started.GetOriginalExecutionRunId()}}), path)
	}

	var registered workflowNames
	Register(&registered, kinds)
	require.NotEmpty(t, registered)
	for _, name := range registered {
		assert.True(t, recorded[name], "%s has no history in testdata/histories: docs/design/testing.md says how to record one", name)
	}
}

func readHistory(t *testing.T, path string) *historypb.History {
	packed, err := os.ReadFile(path)
	require.NoError(t, err)
	unpacked, err := gzip.NewReader(bytes.NewReader(packed))
	require.NoError(t, err, path)
	history, err := client.HistoryFromJSON(unpacked, client.HistoryJSONOptions{})
	require.NoError(t, err, path)
	require.NotEmpty(t, history.GetEvents(), path)
	return history
}

// workflowNames is a registry that notes only the names.
type workflowNames []string

func (n *workflowNames) RegisterWorkflowWithOptions(_ any, options workflow.RegisterOptions) {
	*n = append(*n, options.Name)
}

// recordedOwnKinds issue the commands that the kinds of examples/own-kind did when they were recorded.
func recordedOwnKinds() []step.Kind {
	type config struct {
		Path    string        `json:"path"`
		Samples int           `json:"samples"`
		Every   step.Duration `json:"every"`
	}
	freeGB := step.NewActivity("free_gb", func(context.Context, step.Env, string) (float64, error) { return 0, nil })
	return []step.Kind{
		step.NewActivityKind("disk", func(context.Context, step.Env, config) (step.Output, error) { return step.Output{}, nil }),
		step.NewKind("disk_watch", func(ctx workflow.Context, h step.Handle, c config) (out step.Output, _ error) {
			for sample := 1; ; sample++ {
				if _, err := freeGB.Call(ctx, h, c.Path); err != nil || sample == c.Samples {
					return out, err
				}
				h.Report(ctx, out)
				if err := workflow.Sleep(ctx, c.Every.Std()); err != nil {
					return out, err
				}
			}
		}).With(freeGB),
	}
}

func TestWorkflowsAndStarterLinkNoCodeThatDoesTheWork(t *testing.T) {
	linked, err := exec.Command("go", "list", "-deps", ".", "../starter").Output()
	require.NoError(t, err)
	require.Contains(t, string(linked), "longhaul/internal/protocol")
	assert.NotRegexp(t, `k8s\.io/client-go|aws-sdk-go|longhaul/activities|longhaul/internal/(load/generator|machine|store)`, string(linked))
}
