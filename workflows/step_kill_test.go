package workflows

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// killFake fakes a cluster on which the kills in misses are missed, and kill n takes n seconds to heal.
type killFake struct {
	*harness
	misses   map[int]protocol.Miss
	neverFor int
	kills    []protocol.Slot
}

func newChaos(t *testing.T) *killFake {
	c := &killFake{harness: newHarness(t)}
	fake(c.harness, protocol.PickVictim, func(kill protocol.Slot) (protocol.Slot, error) { return kill, nil })
	fake(c.harness, protocol.InjectFault, func(kill protocol.Slot) (protocol.SlotOutcome, error) {
		if miss, missed := c.misses[kill.Index]; missed {
			return protocol.SlotOutcome{Missed: &result.MissedFault{Index: kill.Index, Role: kill.Role, Reason: miss.Reason}, Infra: miss.Infra}, nil
		}
		c.kills = append(c.kills, kill)
		return protocol.SlotOutcome{Fault: &result.Fault{Step: kill.StepID, Index: kill.Index, Role: kill.Role}}, nil
	})
	fake(c.harness, protocol.AwaitRecovery, func(in protocol.RecoveryInput) ([]protocol.Recovery, error) {
		if in.Open[0] == c.neverFor {
			return []protocol.Recovery{{Index: c.neverFor, Code: 40, Reason: "never whole"}}, nil
		}
		return []protocol.Recovery{{Index: in.Open[0], AfterS: float64(in.Open[0])}}, nil
	})
	fake(c.harness, protocol.CollectFaults, func(protocol.FaultsInput) (protocol.Faults, error) {
		return protocol.Faults{Faults: []result.Fault{{Step: "kill_pods", Role: "stored"}}}, nil
	})
	fake(c.harness, protocol.StartKubeRay, nil)
	c.pending(protocol.WatchKubeRay)
	return c
}

func (c *killFake) runKills(fields string, code int) map[string]any {
	c.t.Helper()
	c.run("{cluster: kuberay, steps: [kill_pods: {"+fields+"}]}", code)
	return c.saved.Steps[0].Metrics
}

func TestTheScheduleDoesNotDrift(t *testing.T) {
	c := newChaos(t)
	metrics := c.runKills("duration: 5h, head_every: 6, seed: 7", 0)
	assert.Equal(t, map[string]any{
		"kills": 300.0, "head_kills": 50.0, "missed": 0.0, "planned": 300.0, "seed": 7.0, "recovery_p50_s": 150.5, "recovery_max_s": 300.0,
	}, metrics)
	for i, kill := range c.kills {
		assert.Equal(t, time.Duration(i)*time.Minute, kill.Due.Sub(c.kills[0].Due))
		assert.Equal(t, i%6 == 5, kill.Role == protocol.RoleHead)
	}
}

func TestAScheduleGoesOnInANewHistory(t *testing.T) {
	c := newChaos(t)
	c.SetContinueAsNewSuggested(true)
	assert.EqualValues(t, 5, c.runKills("duration: 5m", 0)["kills"])
	assert.Equal(t, 4*time.Minute, c.kills[4].Due.Sub(c.kills[0].Due))
}

func TestAPassNeedsNineKillsInTenAndTheHead(t *testing.T) {
	away, none := protocol.Miss{Reason: "away", Infra: true}, protocol.Miss{Reason: "none"}
	for _, want := range []struct {
		misses map[int]protocol.Miss
		code   int
		reason string
	}{
		{map[int]protocol.Miss{3: none}, 0, ""},
		{map[int]protocol.Miss{3: away, 4: away}, 17, "kill_pods: only 8 of the 10 planned kills happened, and a pass needs 90% (kill 4 was missed: away)"},
		{map[int]protocol.Miss{2: none, 3: none, 4: away}, 40, "kill_pods: only 7 of the 10 planned kills happened, and a pass needs 90% (kill 4 was missed: away)"},
		{map[int]protocol.Miss{6: away}, 17, "kill_pods: no planned kill of the head happened (kill 6 was missed: away)"},
		{map[int]protocol.Miss{6: none}, 40, "kill_pods: no planned kill of the head happened (kill 6 was missed: none)"},
	} {
		c := newChaos(t)
		c.misses = want.misses
		assert.EqualValues(t, len(want.misses), c.runKills("duration: 10m, head_every: 6", want.code)["missed"])
		assert.Equal(t, want.reason, c.saved.Reason)
	}
}

func TestNoKillFollowsOneThatNeverHeals(t *testing.T) {
	c := newChaos(t)
	c.neverFor = 3
	assert.EqualValues(t, 3, c.runKills("duration: 5h", 40)["kills"])
	assert.Equal(t, "kill_pods: never whole", c.saved.Reason)
}

func TestAFinishEndsAnOpenEndedSchedule(t *testing.T) {
	c := newChaos(t)
	c.RegisterDelayedCallback(func() { c.SignalWorkflow(protocol.FinishSignal, true) }, 150*time.Second)
	assert.EqualValues(t, 3, c.runKills("duration: forever", 0)["planned"])
}

func TestKillsWaitForTheLoadBesideThem(t *testing.T) {
	c := newChaos(t)
	fake(c.harness, protocol.AwaitLoads, func(in protocol.Call[step.KillPods]) (protocol.None, error) {
		return protocol.None{}, step.InfraError("asked for %v", in.Config.After)
	})
	fake(c.harness, protocol.CollectLoad, func(protocol.CollectInput) (protocol.Collected, error) { return protocol.Collected{Ended: true}, nil })
	fake(c.harness, protocol.StopLoad, nil)
	c.run("{cluster: kuberay, steps: [parallel: [load: {url: /, duration: 1s}, kill_pods: {duration: 1m}]]}", 12)
	assert.Equal(t, "kill_pods: asked for [load]", c.saved.Reason)
	assert.Empty(t, c.kills)
}

func TestAScheduleThatWasCutGoesOnForTheTimeThatRemains(t *testing.T) {
	c := newChaos(t)
	c.resumed = &protocol.Schedule{Slots: 6, Injected: 6, Recoveries: []float64{99, 1}}
	c.resumed.Earlier = []result.Segment{{Attempt: 1, Metrics: map[string]float64{"planned": 6, "kills": 6}}}
	metrics := c.runKills("duration: 10m, head_every: 8, continuous: false", 0)
	assert.Equal(t, []any{10.0, 1.0, 99.0}, []any{metrics["kills"], metrics["head_kills"], metrics["recovery_max_s"]})
	assert.Equal(t, []any{4, 7, protocol.RoleHead}, []any{len(c.kills), c.kills[0].Index, c.kills[1].Role})
	assert.Equal(t, 4*time.Minute, c.saved.EndedAt.Sub(c.saved.StartedAt).Round(time.Minute))
	assert.Equal(t, map[string]float64{"planned": 4, "kills": 4}, c.saved.Steps[0].Segments[1].Metrics)
	assert.Empty(t, c.saved.PerfMetrics)
}

func TestTheFaultsOfATeamsOwnKindStayBesideKills(t *testing.T) {
	c := newChaos(t)
	c.run("{cluster: kuberay, steps: [act: {breaks: true}, kill_pods: {duration: 2m}]}", 0)
	assert.ElementsMatch(t, []result.Fault{{Step: "act", Index: 1, Role: "disk"}, {Step: "kill_pods", Role: "stored"}}, c.saved.Faults)
}
