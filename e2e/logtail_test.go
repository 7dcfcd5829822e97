package e2e

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/longhaul-tests/longhaul/internal/base/logtail/logtailtest"
	"github.com/longhaul-tests/longhaul/internal/kube"
	"github.com/longhaul-tests/longhaul/internal/ray"
	"github.com/longhaul-tests/longhaul/internal/ray/rayjob"
	"github.com/longhaul-tests/longhaul/step"
)

func (h *hosted) logContract(t *testing.T) {
	require.NoError(t, h.direct.Submit(t.Context(), ray.Submission{ID: "lines", Entrypoint: logtailtest.Script}))
	eventually(t, "the job ends", func() bool { job, _ := h.direct.Job(t.Context(), "lines"); return job != nil && job.Ended() })
	logtailtest.Contract(t, rayjob.LogSource{Connect: func() (ray.Client, error) { return h.direct, nil }, ID: "lines"})
}

func TestAPodsLogKeepsTheContract(t *testing.T) {
	defer heavy(t)()
	k := newKubeUser(t)
	k.apply(`
apiVersion: v1
kind: Pod
metadata: {name: lines}
spec:
  restartPolicy: Never
  containers: [{name: lines, image: %q, command: [sh, -c, %q]}]
`, *redisImage, logtailtest.Script)
	var pod *corev1.Pod
	eventually(t, "the pod ends", func() bool {
		pod, _ = k.core.Pods(k.namespace).Get(t.Context(), "lines", metav1.GetOptions{})
		return pod.Status.Phase == corev1.PodSucceeded
	})
	pin, err := kube.Pin(step.Kubernetes{Kubeconfig: filepath.Join(k.dir, "kubeconfig")})
	require.NoError(t, err)
	client, err := kube.Connect(kube.Site{Pin: pin})
	require.NoError(t, err)
	logtailtest.Contract(t, kube.PodLog{Client: client, Pod: *pod})
}
