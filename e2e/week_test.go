package e2e

import (
	"context"
	"encoding/json"
	"flag"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	sdkworker "go.temporal.io/sdk/worker"
	"google.golang.org/protobuf/proto"

	"github.com/longhaul-tests/longhaul/catalog"
	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/weektest"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
	"github.com/longhaul-tests/longhaul/workflows"
)

var weekKills = flag.Int("week-kills", 300, "how many of a week's 10080 kills, the last ones, to play on a real server")

// The activities are fakes, and answer at once. What is real is the server, with its own
// limits, and all that the workflows add to their histories.
func TestAWeekFitsTemporalsLimits(t *testing.T) {
	defer heavy(t)()
	c := startServerWith(newUser(t), "history.transferProcessorMaxPollRPS=1000")
	kinds, err := workflows.Kinds()
	require.NoError(t, err)
	week := &weektest.Week{Queue: "week", Skipped: weektest.Kills - *weekKills}
	week.Plan, err = catalog.Resolve(protocol.Request{Test: "week.yaml", Source: weektest.Source}, kinds)
	require.NoError(t, err)
	kills := &week.Plan.Steps[0].Members[1]
	kills.Config, err = json.Marshal(step.KillPods{Every: 1, HeadEvery: 6, Duration: weektest.Kills})
	require.NoError(t, err)
	// A week has a chunk for each kill.
	week.Chunk = func() {
		for week.Chunks.Load() >= week.Kills.Load() && week.Kills.Load() < int64(*weekKills) {
			time.Sleep(20 * time.Millisecond)
		}
	}
	w := sdkworker.New(c, week.Queue, sdkworker.Options{})
	workflows.Register(w, kinds)
	week.Register(w)
	for _, watch := range []string{protocol.Hold.Name, protocol.WatchKubeRay.Name, protocol.AwaitFinding.Name} {
		w.RegisterActivityWithOptions(func(ctx context.Context, _ step.Env) error {
			for poll.Sleep(ctx, time.Second) {
				activity.RecordHeartbeat(ctx)
			}
			return ctx.Err()
		}, activity.RegisterOptions{Name: watch})
	}
	require.NoError(t, w.Start())
	defer w.Stop()
	run, err := c.ExecuteWorkflow(t.Context(), client.StartWorkflowOptions{ID: "week", TaskQueue: week.Queue}, protocol.TestWorkflow, protocol.Request{})
	require.NoError(t, err)

	// Reports are thinned by the clock, so a fast run has fewer. These are a week's, on top.
	const reportsOfAWeek = 1000
	for i := range reportsOfAWeek {
		report := protocol.StepReport{ID: "load", Output: weektest.LoadOutput()}
		if i%2 == 1 {
			report = protocol.StepReport{ID: protocol.KillPodsKind, Output: step.Output{Faults: weektest.Faults(20)}}
		}
		eventually(t, "the kills go on", func() bool { return week.Kills.Load() >= int64(*weekKills*9/10*i/reportsOfAWeek) })
		require.NoError(t, c.SignalWorkflow(t.Context(), "week", "", protocol.ReportSignal, report))
	}
	var record result.Record
	require.NoError(t, run.Get(t.Context(), &record))
	assert.EqualValues(t, weektest.Kills, metric(t, record, protocol.KillPodsKind, "kills"))

	most := map[string][3]int64{}
	for _, info := range listExecutions(t, c, "").GetExecutions() {
		name := info.GetType().GetName()
		assert.Less(t, proto.Size(info.GetMemo()), protocol.MaxMemo)
		most[name] = [3]int64{most[name][0] + 1, max(most[name][1], info.GetHistoryLength()), max(most[name][2], info.GetHistorySizeBytes())}
	}
	assert.Greater(t, most["longhaul.step.kill_pods"][0], int64(1), "there were too few kills to fill a history")
	for name, m := range most {
		t.Logf("%s: %d executions, at most %d events and %.1f MiB", name, m[0], m[1], float64(m[2])/(1<<20))
		assert.Less(t, m[1], int64(51_200*3/4))
		assert.Less(t, m[2], int64(50<<20*3/4))
	}
}
