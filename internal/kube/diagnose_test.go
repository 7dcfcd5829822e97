package kube

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/yaml"
)

func podOf(t *testing.T, metadata, status string) (pod corev1.Pod) {
	text := "{metadata: {name: p, " + metadata + "}, spec: {nodeName: node-1, containers: [{name: ray, resources: {requests: {memory: 4Gi}}}]}, status: {" + status + "}}"
	require.NoError(t, yaml.Unmarshal([]byte("---\n"+text), &pod))
	return pod
}

func TestASidecarsCrashDoesNotHideRays(t *testing.T) {
	const restarted = "lastState: {terminated: {exitCode: 1}}"
	pod := podOf(t, "", "initContainerStatuses: [{name: init, "+restarted+"}], containerStatuses: [{name: logs, "+restarted+"}, {name: ray, "+restarted+"}]")
	assert.Equal(t, "ray", CrashOf(pod).Container)
}

func TestAPodThatWasDeletedIsNotLost(t *testing.T) {
	const unknown = "phase: Failed, containerStatuses: [{name: ray, state: {terminated: {exitCode: 137, reason: ContainerStatusUnknown}}}]"
	assert.Contains(t, Eviction(podOf(t, "", unknown)), "its node lost track of it")
	assert.Empty(t, Eviction(podOf(t, `deletionTimestamp: "2026-01-01T00:00:00Z"`, unknown)))
}

func TestOnlyAPodsOwnUseOfMemoryIsItsFault(t *testing.T) {
	evicted := func(message string) corev1.Pod {
		return podOf(t, "", "phase: Failed, reason: Evicted, message: '"+message+"'")
	}
	assert.True(t, OutgrewItsMemory(evicted("The node was low on resource: memory. Container ray was using 9Gi, request is 4Gi")))
	assert.False(t, OutgrewItsMemory(evicted("The node was low on resource: memory.")))
	assert.False(t, OutgrewItsMemory(evicted("The node was low on resource: ephemeral-storage. Container ray was using 9Gi")))
}

func TestAPodThatOnlyTheNodeControllerCallsUnreadyIsOnASilentNode(t *testing.T) {
	with := func(containers string) corev1.Pod {
		return podOf(t, "", `conditions: [{type: Ready, status: "False"}, {type: ContainersReady, status: "`+containers+`"}]`)
	}
	assert.Equal(t, "the pod p was lost: its node node-1 is not ready", SilentNode(with("True")))
	assert.Empty(t, SilentNode(with("False")))
}
