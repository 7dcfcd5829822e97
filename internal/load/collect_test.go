package load

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/metrics/series"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// An attempt that timed out may still be running when its retry starts.
func TestCollectorsAtOnceAgreeAndSendOneLoad(t *testing.T) {
	t.Parallel()
	var served atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { served.Add(1) }))
	defer server.Close()
	config := step.Load{Rate: 50, Duration: step.Duration(3 * time.Second), Round: step.Duration(time.Second)}
	config.URL = step.URL(server.URL)
	config.Outline(&step.Outline{})
	host, in := newLoad(t, config)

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

	require.NoError(t, machine.Workspace(in.Env.Workspace).Remove(t.Context()))
	in.StepID, in.Chunk = "late", 1
	_, err := Collect(t.Context(), host, in)
	code, _ := verdict.Of(err)
	assert.Equal(t, result.ExitLost, code, "a start after the cleanup is refused")
}

func TestWhatBecomesOfAGenerator(t *testing.T) {
	for name, c := range map[string]struct {
		acts   []string
		code   int
		reason string
	}{
		"it ends well":             {[]string{"send", "send", "end"}, 0, ""},
		"it dies in mid-line":      {[]string{"send", "write half a line", "die", "send", "end"}, 0, ""},
		"it freezes":               {[]string{"send", "freeze", "send", "end"}, 0, ""},
		"it exits with no end":     {[]string{"send", "exit", "send", "end"}, 0, ""},
		"it is away for too long":  {[]string{"send", "die", "be away", "end"}, result.ExitUnmeasured, "no load generator ran for 10.0s"},
		"it gets no good reply":    {[]string{"send in vain", "send in vain", "end"}, result.ExitStepFailed, "all 200 requests failed"},
		"it crashes":               {[]string{"send", "crash"}, result.ExitTool, "out of order"},
		"it knows why it must end": {[]string{"give a verdict"}, result.ExitCluster, "no pods"},
		"it is lost for ever":      {slices.Repeat([]string{"exit"}, 25), result.ExitLost, "the load generator was lost 20 times"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			host, in := newLoad(t, acting(20*time.Second, append([]string{"begin"}, c.acts...)...))
			collected, err := collectAll(t, host, in)
			if err != nil {
				collected.Code, collected.Reason = verdict.Of(err)
			}
			assert.Equal(t, c.code, collected.Code, collected.Reason)
			assert.Contains(t, collected.Reason, c.reason)
			if c.code == 0 {
				assert.True(t, collected.Complete)
				assert.EqualValues(t, 200, collected.Output.Metrics["requests"])
			}
		})
	}
}

func TestALoadIsCutBackToWhereItsSiblingEnded(t *testing.T) {
	acts := []string{"begin", "send", "send in vain", "end"}
	t.Run("one generator", func(t *testing.T) { testCutBack(t, acts...) })
	t.Run("on nodes", func(t *testing.T) {
		testCutBack(t, slices.Concat([]string{"choose nodes"}, acts, []string{"leave the nodes"})...)
	})
}

func testCutBack(t *testing.T, acts ...string) {
	t.Parallel()
	config := acting(0, acts...)
	config.Until = "chaos"
	host, in := newLoad(t, config)
	run, err := host.Open(in.Env)
	require.NoError(t, err)
	require.NoError(t, Stop(run, in.StepID, time.Second, fakeStart.Add(10*time.Second)))

	collected, err := collectAll(t, host, in)
	require.NoError(t, err)
	assert.EqualValues(t, 100, collected.Output.Metrics["requests"])
	assert.Zero(t, collected.Output.Metrics["failures"])
	assert.Equal(t, "the load went on for 10s after chaos had ended, which is left out", collected.Output.Note)
	assert.Equal(t, acts[0] == "choose nodes", len(collected.Output.Nodes) == 1)
	assert.NoError(t, AwaitMeasuring(t.Context(), run, []string{in.StepID}))
}

func TestARetrySendsForTheTimeThatRemains(t *testing.T) {
	t.Parallel()
	host, in := newLoad(t, acting(time.Minute, "begin", "send", "send in vain", "end"))
	run, err := host.Open(in.Env)
	require.NoError(t, err)
	_, err = collectAll(t, host, in)
	require.NoError(t, err)
	resume := func(lost bool) (series.Carried, step.Load) {
		carried, config, err := Resume(t.Context(), run.Store, "run", result.Step{ID: in.StepID, Attempt: 1}, in.Config, lost)
		require.NoError(t, err)
		return carried, config
	}

	carried, config := resume(false)
	assert.EqualValues(t, 100, carried.Window.Failures)
	assert.Equal(t, 40*time.Second, config.Duration.Std())
	carried, config = resume(true)
	assert.Zero(t, carried.Window.Failures, "a lost cluster's failures are not the service's")
	assert.Equal(t, 51*time.Second, config.Duration.Std())

	host, in = newLoad(t, acting(10*time.Second, "begin", "send", "end"))
	require.NoError(t, Carry(in.Env, in.StepID, carried))
	collected, err := collectAll(t, host, in)
	require.NoError(t, err)
	assert.EqualValues(t, 190, collected.Output.Metrics["requests"])
	assert.Len(t, collected.Output.Segments, 2)
	assert.Empty(t, collected.Output.PerfMetrics)
}
