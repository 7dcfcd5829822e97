package load

import (
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/machine/home"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// An attempt that timed out may still be running when its retry starts.
func TestCollectorsAtOnceAgreeAndSendOneLoad(t *testing.T) {
	var served atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { served.Add(1) }))
	defer server.Close()
	host := machine.Host{Home: home.Home{Dir: t.TempDir(), Cache: t.TempDir()}}
	root, err := host.Home.Workspaces()
	require.NoError(t, err)
	workspace := machine.NewWorkspace(root, "run", 1)
	require.NoError(t, workspace.Create())

	in := protocol.CollectInput{Call: protocol.Call[step.Load]{
		Env: step.Env{RunID: "run", Attempt: 1, Results: t.TempDir(), Workspace: string(workspace)}, StepID: "load",
		Config: step.Load{Rate: 50, Duration: step.Duration(3 * time.Second), Round: step.Duration(time.Second)},
	}}
	in.Config.URL = step.URL(server.URL)
	in.Config.Outline(&step.Outline{})

	var answers [3]protocol.Collected
	for !answers[0].Ended {
		in.Chunk++
		var wg sync.WaitGroup
		for i := range answers {
			wg.Go(func() {
				var err error
				answers[i], err = Collect(t.Context(), host, in)
				assert.NoError(t, err)
			})
		}
		wg.Wait()
		require.False(t, t.Failed())
		late, err := Collect(t.Context(), host, in)
		require.NoError(t, err)
		require.Equal(t, [3]protocol.Collected{late, late, late}, answers)
	}
	assert.True(t, answers[0].Complete)
	assert.EqualValues(t, served.Load(), answers[0].Output.Metrics["requests"])
	assert.LessOrEqual(t, served.Load(), int64(150))

	require.NoError(t, workspace.Remove(t.Context()))
	in.StepID, in.Chunk = "late", 1
	_, err = Collect(t.Context(), host, in)
	code, _ := verdict.Of(err)
	assert.Equal(t, result.ExitLost, code, "a start after the cleanup is refused")
}
