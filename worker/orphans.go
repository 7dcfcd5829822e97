package worker

import (
	"context"
	"crypto/rand"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/protocol"
)

// attempts are the activities that run on a machine's queue. Each holds a locked file with its
// task token, so that a restarted worker can hand back those of a killed one at once.
//
// Else each would wait for its heartbeat timeout. That is 5 s with no figures and no faults,
// and a minute for the run's lease, all of which would count as time with no worker: the
// run's timeouts would stretch by it, and its spool would not reach the store.
type attempts struct{ Dir, Prefix string }

// note lasts until the function that it returns is called. If it fails, the heartbeat timeout does the work.
func (a attempts) note(token []byte) (forget func()) {
	file, _ := disk.TryLock(filepath.Join(a.Dir, a.Prefix+rand.Text()))
	if file == nil {
		return func() {}
	}
	_, _ = file.Write(token)
	return func() { removeLocked(file) }
}

// handBackOrphans fails the attempts that no worker holds, so that they are tried again.
func (a attempts) handBackOrphans(c client.Client) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	atOnce := temporal.ApplicationErrorOptions{NextRetryDelay: time.Millisecond}
	killed := temporal.NewApplicationErrorWithOptions("its worker was killed", protocol.WorkerKilled, atOnce)
	entries, _ := os.ReadDir(a.Dir) // What is not listed waits for its heartbeat timeout.
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), a.Prefix) {
			continue
		}
		if file, _ := disk.TryLock(filepath.Join(a.Dir, entry.Name())); file != nil {
			if token, _ := io.ReadAll(file); len(token) > 0 {
				_ = c.CompleteActivity(ctx, token, nil, killed) // Temporal refuses the token of an attempt that has ended.
			}
			removeLocked(file)
		}
	}
}

// removeLocked may fail: the next worker then finds a token that Temporal refuses.
func removeLocked(file *disk.FileLock) { _, _ = os.Remove(file.Name()), file.Close() }
