package e2e

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestARecoveryThatNobodySawIsNoFigure(t *testing.T) {
	defer light(t)()
	k := newKubeUser(t)
	file := withVictims(k, "every: 10m, duration: 1s")
	var struck atomic.Bool
	k.intercept(func(w http.ResponseWriter, r *http.Request, pass http.Handler) {
		if r.Method != http.MethodDelete || struck.Swap(true) {
			pass.ServeHTTP(w, r)
			return
		}
		// As when the worker's pod is deleted, just as the kill is on its way.
		k.killWorker()
		for _, name := range []string{"__keep", "__await_recovery"} {
			for pid := range k.processes(name) {
				_ = syscall.Kill(pid, syscall.SIGKILL)
			}
		}
		pass.ServeHTTP(httptest.NewRecorder(), r)
	})
	k.expect(0, "run", file, "--id", "unseen", "--detach")
	eventually(t, "the victim has been replaced", func() bool {
		if len(k.deletedUIDs()) == 0 {
			return false
		}
		all, err := k.core.Pods(k.namespace).List(t.Context(), metav1.ListOptions{})
		return err == nil && len(all.Items) == 3 && len(k.running("app=victim")) == 3
	})

	record := k.verdict(0, "watch", "unseen")
	assertFaultsAreTheDeletes(k, record)
	require.Len(t, record.Faults, 1)
	assert.True(t, record.Faults[0].RecoveryUntimed)
	assert.NotNil(t, record.Faults[0].RecoveredAfterS)
	assert.NotContains(t, stepOf(record, "kill_pods").Metrics, "recovery_max_s")
}
