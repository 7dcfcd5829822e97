package workflows

import (
	"context"
	"encoding/json"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/mock"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/testsuite"

	"github.com/longhaul-tests/longhaul/catalog"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/weektest"
	"github.com/longhaul-tests/longhaul/result"
)

func TestAWeekWithTenThousandKills(t *testing.T) {
	var suite testsuite.WorkflowTestSuite
	suite.SetLogger(log.NewStructuredLogger(slog.New(slog.DiscardHandler)))
	env := suite.NewTestWorkflowEnvironment()
	env.SetTestTimeout(5 * time.Minute)
	kinds, err := Kinds()
	require.NoError(t, err)
	Register(env, kinds)
	week := &weektest.Week{Queue: "machine", Chunk: func() {}}
	week.Plan, err = catalog.Resolve(protocol.Request{Test: "week.yaml", Source: weektest.Source}, kinds)
	require.NoError(t, err)
	week.Register(env)
	h := &harness{TestWorkflowEnvironment: env, calls: map[string]int{}}
	h.pending(protocol.Hold)
	fake(h, protocol.AwaitFinding, func(protocol.MonitorInput) (protocol.Monitored, error) {
		return protocol.Monitored{}, activity.ErrResultPending
	})
	h.pending(protocol.WatchKubeRay)
	env.OnActivity(protocol.CollectLoad.Name, mock.Anything, mock.Anything).After(time.Minute).Return(func(context.Context, protocol.CollectInput) (protocol.Collected, error) {
		return protocol.Collected{Output: weektest.LoadOutput(), Ended: week.Kills.Load() == weektest.Kills}, nil
	})
	saves, largest := 0, 0
	env.SetOnActivityStartedListener(func(info *activity.Info, _ context.Context, args converter.EncodedValues) {
		if info.ActivityType.Name == protocol.SaveRecord.Name {
			var input json.RawMessage
			assert.NoError(t, args.Get(&input))
			saves, largest = saves+1, max(largest, len(input))
		}
	})

	env.ExecuteWorkflow(protocol.TestWorkflow, protocol.Request{})
	var record result.Record
	require.NoError(t, env.GetWorkflowResult(&record))
	assert.Equal(t, 7*24*time.Hour, record.EndedAt.Sub(record.StartedAt).Round(time.Hour))
	assert.EqualValues(t, weektest.Kills, record.Steps[1].Metrics["kills"])
	assert.Equal(t, weektest.Kills, len(record.Faults)+record.FaultsOmitted)
	assert.Less(t, saves, 1000, "the real server's test gives the history of so many")
	assert.Less(t, largest, 512<<10)
}
