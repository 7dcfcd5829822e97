package e2e

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEachKillHappensOnceThroughAnUpgrade(t *testing.T) {
	defer light(t)()
	k := newKubeUser(t)
	file := withVictims(k, "every: 40s, duration: 41s")
	startServer(k.user)
	old := k.startOld("worker")
	var struck atomic.Bool
	k.intercept(func(w http.ResponseWriter, r *http.Request, pass http.Handler) {
		if r.Method != http.MethodDelete || struck.Swap(true) {
			pass.ServeHTTP(w, r)
			return
		}
		// The old worker never learns that its delete worked, and its timer goes on.
		_ = old.cmd.Process.Signal(syscall.SIGKILL)
		pass.ServeHTTP(httptest.NewRecorder(), r)
	})
	k.startOld("run", file, "--id", "upgraded", "--detach").exits(0)
	old.exits(-1)
	worker := k.start("worker")

	record := k.verdict(0, "watch", "upgraded")
	worker.signal(syscall.SIGTERM).exits(0)
	assertFaultsAreTheDeletes(k, record)
	require.Len(t, record.Faults, 2)
	for _, f := range record.Faults {
		assert.NotNil(t, f.RecoveredAfterS)
		assert.False(t, f.RecoveryUntimed)
	}
}
