package kuberay

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/fault"
	"github.com/longhaul-tests/longhaul/internal/kube"
	"github.com/longhaul-tests/longhaul/internal/kube/manifest"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/step"
)

func TestARedisIsNotLostWhileTheRunsOwnKillIsOpen(t *testing.T) {
	s := &Target{folder: Folder(t.TempDir()), Cluster: Cluster{Client: &kube.Client{Site: kube.Site{OwnRedis: true}}}}
	kill := fault.Folder(t.TempDir())
	require.NoError(t, s.folder.NoteVictim(protocol.Victim{Part: Redis}, kill))
	assert.True(t, s.lostRedis(nil), "no delete has been sent")
	require.NoError(t, disk.WriteJSON(kill.Sent(), time.Now()))
	assert.False(t, s.lostRedis(nil))
	require.NoError(t, disk.WriteJSON(kill.Outcome(), protocol.Recovery{}))
	assert.True(t, s.lostRedis(nil), "its replacement was deleted")
}

// targetOn has an API server that knows of nothing, so that only the pods decide.
func targetOn(t *testing.T) *Target {
	server := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(server.Close)
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	const settings = "{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: %q}}]}"
	require.NoError(t, os.WriteFile(kubeconfig, fmt.Appendf(nil, "# YAML\n"+settings, server.URL), disk.Private))
	ref, err := kube.Pin(step.Kubernetes{Kubeconfig: kubeconfig})
	require.NoError(t, err)
	site := kube.Site{Pin: ref, ImageIDs: map[step.Image]string{"ray": "sha256:first"}}
	site.Run.Pinned = map[step.Image]step.Image{"ray": "ray"}
	target := &Target{folder: Folder(t.TempDir())}
	require.NoError(t, disk.WriteJSON(target.folder.Site(), site))
	require.NoError(t, target.Connect())
	return target
}

func TestTheStateOfThePodsDecidesWhoIsToBlame(t *testing.T) {
	const (
		head   = nodeTypeLabel + ": head"
		worker = nodeTypeLabel + ": worker"
		redis  = manifest.RoleLabel + ": " + manifest.RoleRedis
		load   = manifest.RoleLabel + ": " + manifest.RoleLoad

		evicted     = "phase: Failed, reason: Evicted, message: the node is drained"
		outOfMemory = "phase: Failed, reason: Evicted, message: 'low on resource: memory. Container ray was using 5Gi'"
		silent      = "conditions: [{type: Ready, status: 'False'}, {type: ContainersReady, status: 'True'}]"
		unscheduled = "conditions: [{type: PodScheduled, status: 'False'}]"
		otherBuild  = "containerStatuses: [{name: ray, imageID: 'sha256:second'}]"
	)
	ended := func(container, reason string) string {
		return "containerStatuses: [{name: " + container + ", state: {terminated: {exitCode: 1, reason: " + reason + "}}}]"
	}
	for name, c := range map[string]struct {
		// statuses has that of one pod for each label.
		statuses map[string]string
		growing  bool
		code     int
	}{
		"all is well":                      {map[string]string{head: "", worker: ""}, false, 0},
		"Ray crashes":                      {map[string]string{head: ended("ray", "Error")}, false, 40},
		"its autoscaler crashes":           {map[string]string{head: ended("autoscaler", "Error")}, false, 40},
		"a sidecar crashes":                {map[string]string{head: ended("logs", "Error")}, false, 0},
		"the runtime cannot start Ray":     {map[string]string{head: ended("ray", "StartError")}, false, 15},
		"Ray crashes with its Redis":       {map[string]string{head: ended("ray", "Error"), redis: ended("ray", "Error")}, false, 15},
		"Ray crashes beside a silent node": {map[string]string{head: ended("ray", "Error"), worker: silent}, false, 16},
		"a worker is evicted":              {map[string]string{worker: evicted}, false, 16},
		"a worker outgrows its memory":     {map[string]string{worker: outOfMemory}, false, 40},
		"a load's pod is evicted":          {map[string]string{load: evicted}, false, 0},
		"the image's tag has moved":        {map[string]string{worker: otherBuild}, false, 15},
		"a worker finds no node":           {map[string]string{worker: unscheduled}, false, 15},
		"a new worker finds no node":       {map[string]string{worker: unscheduled}, true, 0},
	} {
		t.Run(name, func(t *testing.T) {
			target := targetOn(t)
			if c.growing {
				require.NoError(t, os.WriteFile(target.folder.Growing(), nil, disk.Private))
			}
			var pods []corev1.Pod
			for label, status := range c.statuses {
				const spec = "containers: [{name: ray, image: ray, resources: {requests: {memory: 4Gi}}}]"
				var pod corev1.Pod
				require.NoError(t, yaml.Unmarshal(fmt.Appendf(nil, "metadata: {labels: {%s}}\nspec: {%s}\nstatus: {%s}", label, spec, status), &pod))
				pods = append(pods, pod)
			}
			code, reason := verdict.Of(target.diagnose(t.Context(), pods))
			assert.Equal(t, c.code, code, reason)
		})
	}
}

func TestAPodThatWasDeletedAtOnceStillSaysWhy(t *testing.T) {
	const pod = `
metadata: {deletionTimestamp: "2026-01-31T00:00:00Z", labels: {ray.io/node-type: worker}, annotations: {longhaul/container: ray, %s}}
spec: {containers: [{name: mesh}, {name: ray, resources: {requests: {memory: 4Gi}}}]}
status: {phase: Failed, %s}`
	const memory = "reason: Evicted, message: 'The node was low on resource: memory. Container ray was using 5Gi'"
	for _, c := range []struct {
		annotation, status string
		code               int
	}{
		{"", memory, 40},
		{manifest.GuessedAnnotation + ": 'true'", memory, 16},
		{"", "reason: Terminated, message: Pod was terminated in response to imminent node shutdown.", 16},
		{"", "conditions: [{type: DisruptionTarget, status: 'True', reason: TerminationByKubelet}]", 16},
		{"", "", 0},
	} {
		target := targetOn(t)
		var lost corev1.Pod
		require.NoError(t, yaml.Unmarshal(fmt.Appendf(nil, pod, c.annotation, c.status), &lost))
		require.NoError(t, disk.WriteJSON(target.folder.lostPod(), lost))
		pods, err := target.folder.withLost(nil)
		require.NoError(t, err)
		code, reason := verdict.Of(target.diagnose(t.Context(), pods))
		assert.Equal(t, c.code, code, reason)
	}
}

func TestAnOperatorThatIsTooOldIsNamed(t *testing.T) {
	refusal := func(fields string) error {
		return verdict.New(11, "Kubernetes refuses the RayService a: strict decoding error: "+fields)
	}
	for fields, want := range map[string]string{
		`unknown field "spec.rayClusterConfig.gcsFaultToleranceOptions"`:                  "spec.rayClusterConfig.gcsFaultToleranceOptions needs 1.3 or later",
		`unknown field "spec.authOptions", unknown field "spec.gcsFaultToleranceOptions"`: "spec.authOptions needs 1.5.1 or later",
	} {
		code, reason := verdict.Of(tooOld(refusal(fields)))
		assert.Equal(t, 15, code)
		assert.Contains(t, reason, want)
	}
	mistake := refusal(`unknown field "spec.authOptions.mood"`)
	assert.Equal(t, mistake, tooOld(mistake))
}
