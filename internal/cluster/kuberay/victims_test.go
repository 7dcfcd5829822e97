package kuberay

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/longhaul-tests/longhaul/internal/protocol"
)

func TestAVictimWithNoControllerIsReplacedOnceItIsGone(t *testing.T) {
	created := make(chan string, 1)
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost {
			http.NotFound(w, r)
			return
		}
		body, _ := io.ReadAll(r.Body)
		created <- string(body)
		w.Header().Set("Content-Type", r.Header.Get("Content-Type"))
		_, _ = w.Write(body)
	}))
	defer api.Close()
	pod := corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "tests", Name: "run-redis", UID: "old-uid"}, Spec: corev1.PodSpec{NodeName: "old-node"}}
	job := RecoveryJob{Kill: protocol.Kill{Victim: &protocol.Victim{Namespace: pod.Namespace, Name: pod.Name}}, Replacement: Replacement(pod)}

	lack, gone, err := clusterAt(t, api).lackAfter(t.Context(), job)
	require.NoError(t, err)
	assert.True(t, gone)
	require.Equal(t, "the pod run-redis is being replaced", lack.Reason)
	body := <-created
	assert.Contains(t, body, pod.Name)
	assert.NotContains(t, body, "old-")
}
