package kube

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/longhaul-tests/longhaul/internal/protocol"
)

func TestASeedRepeatsTheChoices(t *testing.T) {
	pods := make([]corev1.Pod, 12)
	for i := range pods {
		pods[i].Name = strconv.Itoa(i)
	}
	choices := func(seed int64) (names []string) {
		for index := range 300 {
			kill := protocol.Kill{Index: index, Role: protocol.RoleWorker}
			kill.Config.Seed = seed
			pod, _ := choose(pods, pods, kill)
			names = append(names, pod.Name)
		}
		return names
	}
	assert.Equal(t, choices(1), choices(1))
	assert.NotEqual(t, choices(1), choices(2))
	for _, pod := range pods {
		assert.Contains(t, choices(1), pod.Name)
	}
}

func TestTheFloorCountsHealthyPodsOnly(t *testing.T) {
	pods := make([]corev1.Pod, 3)
	pods[0].UID = "the healthy one"
	kill := protocol.Kill{Role: protocol.RoleSelected}
	kill.Config.MinHealthy = 1
	for kill.Index = range 50 {
		victim, _ := choose(pods, pods[:1], kill)
		assert.NotEqual(t, pods[0].UID, victim.UID)
	}
}
