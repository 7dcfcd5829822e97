package sweep

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"

	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/machine/home"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/timeout"
	"github.com/longhaul-tests/longhaul/step"
)

// temporalWith holds runs whose one execution is called "first". It says of each whether it is open.
type temporalWith struct {
	client.Client
	runs map[string]bool
}

func (c temporalWith) DescribeWorkflow(_ context.Context, id, _ string) (*client.WorkflowExecutionDescription, error) {
	open, held := c.runs[id]
	if !held {
		return nil, serviceerror.NewNotFound(id)
	}
	info := &workflowpb.WorkflowExecutionInfo{
		Execution: &commonpb.WorkflowExecution{WorkflowId: id, RunId: "first"},
		Type:      &commonpb.WorkflowType{Name: protocol.TestWorkflow},
		Status:    enumspb.WORKFLOW_EXECUTION_STATUS_FAILED,
	}
	if open {
		info.Status = enumspb.WORKFLOW_EXECUTION_STATUS_RUNNING
	}
	return &client.WorkflowExecutionDescription{RawResponse: &workflowservice.DescribeWorkflowExecutionResponse{WorkflowExecutionInfo: info}}, nil
}

func TestNoWorkspaceIsLeftForGood(t *testing.T) {
	longAgo := time.Now().Add(-2 * timeout.UnclaimedWorkspace)
	for name, c := range map[string]struct {
		run, suffix           string
		unclaimed, old, stays bool
		keptFor               time.Duration
	}{
		"its run ended without using it":   {run: "closed"},
		"its run is open":                  {run: "open", old: true, stays: true},
		"its run is on another Temporal":   {run: "unknown", old: true, stays: true},
		"it is kept":                       {run: "closed", keptFor: time.Hour, stays: true},
		"it was kept":                      {run: "closed", keptFor: -time.Second},
		"it is being made":                 {run: "open", unclaimed: true, stays: true},
		"its worker died as it made it":    {run: "closed", unclaimed: true, old: true},
		"its worker died as it removed it": {run: "closed", suffix: ".removing", old: true},
	} {
		t.Run(name, func(t *testing.T) {
			h := machine.Host{Home: home.Home{Dir: t.TempDir()}}
			root, err := h.Home.Workspaces()
			require.NoError(t, err)
			w := machine.NewWorkspace(root, c.run, 1)
			require.NoError(t, w.Create())
			if !c.unclaimed {
				require.NoError(t, w.ChangeClaim(t.Context(), func(claim *machine.Claim) error {
					claim.Env = step.Env{RunID: c.run, Execution: "first", Attempt: 1, Workspace: string(w), Results: h.Home.Results()}
					claim.KeptUntil = time.Now().Add(c.keptFor)
					return nil
				}))
			}
			if c.old {
				require.NoError(t, os.Chtimes(string(w), longAgo, longAgo))
			}
			if c.suffix != "" {
				require.NoError(t, os.Rename(string(w), string(w)+c.suffix))
			}

			swept, err := Sweeper{Host: h, Client: temporalWith{runs: map[string]bool{"open": true, "closed": false}}}.SweepWorkspaces(t.Context())
			require.NoError(t, err)
			assert.Empty(t, swept.Problems)
			assert.Equal(t, c.stays, h.HasWorkspaceOf(c.run))
		})
	}
}

func TestAUsersFolderBesideTheWorkspacesStays(t *testing.T) {
	h := machine.Host{Home: home.Home{Dir: t.TempDir()}}
	root, err := h.Home.Workspaces()
	require.NoError(t, err)
	longAgo := time.Now().Add(-2 * timeout.UnclaimedWorkspace)
	names := []string{"project", "release.2.notes", "old.removing"}
	for _, name := range names {
		require.NoError(t, os.Mkdir(filepath.Join(root, name), 0o700))
		require.NoError(t, os.Chtimes(filepath.Join(root, name), longAgo, longAgo))
	}
	_, err = Sweeper{Host: h, Client: temporalWith{}}.SweepWorkspaces(t.Context())
	require.NoError(t, err)
	for _, name := range names {
		assert.DirExists(t, filepath.Join(root, name))
	}
}
