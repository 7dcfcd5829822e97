package inject

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/longhaul-tests/longhaul/internal/protocol"
)

func TestASeedRepeatsTheChoices(t *testing.T) {
	candidates := make([]Candidate, 12)
	for i := range candidates {
		candidates[i].Name = strconv.Itoa(i)
	}
	choices := func(seed int64) (names []string) {
		for index := range 300 {
			slot := protocol.Slot{Index: index, Role: protocol.RoleWorker}
			slot.Config.Seed = seed
			victim, _ := choose(candidates, slot)
			names = append(names, victim.Name)
		}
		return names
	}
	assert.Equal(t, choices(1), choices(1))
	assert.NotEqual(t, choices(1), choices(2))
	for _, candidate := range candidates {
		assert.Contains(t, choices(1), candidate.Name)
	}
}

func TestTheFloorCountsHealthyVictimsOnly(t *testing.T) {
	candidates := []Candidate{{Healthy: true}, {}, {}}
	slot := protocol.Slot{Role: protocol.RoleSelected}
	slot.Config.MinHealthy = 1
	for slot.Index = range 50 {
		victim, _ := choose(candidates, slot)
		assert.False(t, victim.Healthy)
	}
}
