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

	"github.com/longhaul-tests/longhaul/internal/disk"
	"github.com/longhaul-tests/longhaul/internal/home"
	"github.com/longhaul-tests/longhaul/internal/host"
	"github.com/longhaul-tests/longhaul/internal/wire"
)

// attempts are the activities that run on a machine's queue. Each has a file with its
// task token, which its worker keeps locked. So a restarted worker can hand back those of
// a killed one at once. That only saves time: without it, their heartbeats time out.
type attempts struct{ dir, prefix string }

func attemptsOn(h host.Host) (attempts, error) {
	dir, err := h.Home.Private("attempts")
	return attempts{dir: dir, prefix: home.FolderName(h.Queue) + "@"}, err
}

// note lasts until the function that it returns is called.
func (a attempts) note(token []byte) (forget func()) {
	lock, _ := disk.TryLock(filepath.Join(a.dir, a.prefix+rand.Text()))
	if lock == nil {
		return func() {}
	}
	_, _ = lock.Write(token)
	return func() {
		_ = os.Remove(lock.Name())
		_ = lock.Close()
	}
}

// handBackOrphans fails the attempts that no worker holds, so that they are tried again.
func (a attempts) handBackOrphans(c client.Client) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	killed := temporal.NewApplicationErrorWithOptions("its worker was killed", wire.WorkerKilled, temporal.ApplicationErrorOptions{NextRetryDelay: time.Millisecond})
	entries, _ := os.ReadDir(a.dir)
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), a.prefix) {
			continue
		}
		if lock, _ := disk.TryLock(filepath.Join(a.dir, entry.Name())); lock != nil {
			// Temporal refuses the token of an attempt that has ended.
			if token, _ := io.ReadAll(lock); len(token) > 0 {
				_ = c.CompleteActivity(ctx, token, nil, killed)
			}
			_ = os.Remove(lock.Name())
			_ = lock.Close()
		}
	}
}
