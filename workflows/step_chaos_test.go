package workflows

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/longhaul-tests/longhaul/internal/protocol"
)

func (c *killFake) runChaos(fields string, code int) (faults []string) {
	c.t.Helper()
	c.run("{cluster: kuberay, steps: [chaos: {faults: [kill: replica, kill: proxy, freeze: {target: node, for: 5s}], "+fields+"}]}", code)
	for _, slot := range c.kills {
		faults = append(faults, fmt.Sprint(slot.Index, " ", slot.Kind, " ", slot.Role))
	}
	return faults
}

func TestFaultsComeInTurn(t *testing.T) {
	assert.Equal(t, []string{"1 kill replica", "2 kill proxy", "3 freeze node", "4 kill replica"}, newChaos(t).runChaos("duration: 4m", 0))
}

func TestOnlyRepeatsPartOfASeededSchedule(t *testing.T) {
	const schedule = "order: random, duration: 20m, seed: "
	all := newChaos(t).runChaos(schedule+"7", 0)
	assert.Equal(t, all[16:18], newChaos(t).runChaos(schedule+"7, only: [18, 17]", 0))
	assert.NotEqual(t, all, newChaos(t).runChaos(schedule+"8", 0))
}

func TestAChaosStepThatFailsRevertsItsFaults(t *testing.T) {
	c, reverted := newChaos(t), false
	c.neverFor = 2
	fake(c.harness, protocol.RevertFaults, func(protocol.Call[protocol.None]) (protocol.None, error) {
		reverted = true
		return protocol.None{}, nil
	})
	assert.Len(t, c.runChaos("one_at_a_time: true", 40), 2)
	assert.True(t, reverted)
}

func TestAnUpgradeReportsItsDuration(t *testing.T) {
	c := newChaos(t)
	fake(c.harness, protocol.Upgrade, nil)
	c.run("{cluster: kuberay, steps: [upgrade: {image: ray:2}]}", 0)
	assert.Contains(t, c.saved.Steps[0].Metrics, "duration_s")
}
