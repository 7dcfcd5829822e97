package e2e

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/shirou/gopsutil/v4/process"
	"github.com/stretchr/testify/assert"

	"github.com/longhaul-tests/longhaul/internal/base/poll"
)

const (
	loneQueue = "lone"
	// planted is a secret that changes when it is escaped, and plantedCore the part that does not.
	plantedCore = "Zq7Xk2Vw9Pm4Lr8T"
	planted     = `a/"+` + plantedCore + `&=`
)

// loneMachine has one worker on a queue of its own and a small disk, for the faults that strike a whole machine.
type loneMachine struct {
	user   *user
	worker *daemon
	turn   sync.Mutex
}

func newLoneMachine(t *testing.T, binary string, settings []string) *loneMachine {
	u := newUser(t)
	need(t, func() (string, error) {
		return "", exec.Command("mount", "-t", "tmpfs", "-o", "size=16m,mode=700", "tmpfs", u.home).Run()
	})
	t.Cleanup(func() { assert.NoError(t, exec.Command("umount", "-l", u.home).Run()) })
	u.setenv(append(settings, "LONGHAUL_TASK_QUEUE="+loneQueue)...)
	return &loneMachine{user: u, worker: newDaemon(u, "worker-lone", binary, "worker")}
}

// shutDown sends SIGTERM to all of the run's processes, as systemd would.
func (r *trial) shutDown() {
	var own []int
	for _, machine := range r.machines {
		for pid := range machine.processes("") {
			if env, _ := (&process.Process{Pid: int32(pid)}).Environ(); slices.Contains(env, "LONGHAUL_RUN_ID="+r.id) {
				own = append(own, pid)
			}
		}
	}
	for _, pid := range own {
		_ = syscall.Kill(pid, syscall.SIGTERM)
	}
}

func (r *trial) fillDisk() {
	filler, err := os.Create(filepath.Join(r.lone.user.home, "filler"))
	if !assert.NoError(r.t, err) {
		return
	}
	for until := time.Now().Add(2 * time.Second); time.Now().Before(until); time.Sleep(10 * time.Millisecond) {
		_, _ = io.Copy(filler, strings.NewReader(strings.Repeat("x", 16<<20))) // It ends with the room.
	}
	assert.NoError(r.t, filler.Close())
	assert.NoError(r.t, os.Remove(filler.Name()))
}

// stayAway takes the worker away for longer than the test's timeout.
func (r *trial) stayAway() {
	worker := r.lone.worker
	worker.Lock()
	defer worker.Unlock()
	worker.kill()
	poll.Sleep(r.t.Context(), 45*time.Second)
	worker.start()
}

func (c *campaign) checkForSecrets(where, text string) {
	c.check(!strings.Contains(text, plantedCore), exposed, "in %s", where)
}

// searchForSecrets reads the whole bucket, Temporal's database and the workers' logs.
func (c *campaign) searchForSecrets() {
	keys := c.bucket.keys()
	for _, key := range keys {
		c.checkForSecrets(key, c.bucket.read(key))
	}
	files, _ := filepath.Glob(filepath.Join(c.pipeline.dir, "temporal.db*"))
	for _, worker := range append(slices.Clone(c.workers), c.lone.worker) {
		files = append(files, worker.log.Name())
	}
	for _, file := range files {
		content, err := os.ReadFile(file)
		assert.NoError(c.t, err)
		c.checkForSecrets(file, string(content))
	}
	c.count("checked: objects and files for secrets", len(keys)+len(files))
}
