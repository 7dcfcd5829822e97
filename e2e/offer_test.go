package e2e

import (
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/longhaul-tests/longhaul/internal/s3test"
)

// strikeAtWrite signals a worker when it first writes a key. The write is carried out if
// `arrives`, and fails otherwise.
func strikeAtWrite(proxy *s3test.Proxy, worker *call, s syscall.Signal, key string, arrives bool) (struck func() bool) {
	var seen, done atomic.Bool
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, pass http.Handler) {
		if r.Method != http.MethodPut || !strings.HasSuffix(r.URL.Path, key) || seen.Swap(true) {
			pass.ServeHTTP(w, r)
			return
		}
		status := http.StatusServiceUnavailable
		if arrives {
			reply := httptest.NewRecorder()
			pass.ServeHTTP(reply, r)
			status = reply.Code
		}
		_ = worker.cmd.Process.Signal(s)
		w.WriteHeader(status)
		done.Store(true)
	})
	return done.Load
}

// lateEnd is logged when Resolve has failed, or Temporal has refused what it returned.
var lateEnd = regexp.MustCompile(`"Activity error.*longhaul.Resolve|"Task processing failed.* TaskQueue=longhaul .*ActivityWorker`)

func TestAWorkerIsStruckAsItBeginsARun(t *testing.T) {
	defer light(t)()
	b := newBucket(t)
	pipeline := newUser(t)
	c := startServer(pipeline)
	pipeline.setenv(b.env()...)
	start := func(id string) *call {
		return pipeline.start("run", "--id", id, "--results", b.location, pipeline.write(id+".yaml", "steps: [command: echo >> %s.started]", id))
	}
	first, second := newMachine(pipeline, b.env()...), newMachine(pipeline, b.env()...)
	awaitEmpty := func(t *testing.T, machine *user) {
		eventually(t, "the machine has no workspace", func() bool { return len(machine.workspaces()) == 0 })
	}

	t.Run("another machine gets the run", func(t *testing.T) {
		worker := first.start("worker")
		strikeAtWrite(b.Proxy, worker, syscall.SIGKILL, "elsewhere/attempt-1/plan.json", false)
		run := start("elsewhere")
		worker.exits(-1)
		assert.NotEmpty(t, first.workspaces())
		other := second.start("worker")
		run.exits(0)
		other.signal(syscall.SIGTERM).exits(0)

		worker = first.start("worker")
		awaitEmpty(t, first)
		worker.signal(syscall.SIGTERM).exits(0)
	})
	t.Run("its plan has been stored", func(t *testing.T) {
		worker := first.start("worker")
		strikeAtWrite(b.Proxy, worker, syscall.SIGKILL, "stored/attempt-1/plan.json", true)
		run := start("stored")
		worker.exits(-1)
		worker = first.start("worker")
		run.exits(0)
		awaitEmpty(t, first)
		worker.signal(syscall.SIGTERM).exits(0)
	})
	t.Run("the run is terminated", func(t *testing.T) {
		worker := first.start("worker")
		strikeAtWrite(b.Proxy, worker, syscall.SIGKILL, "terminated/attempt-1/plan.json", false)
		run := start("terminated")
		worker.exits(-1)
		assert.NoError(t, c.TerminateWorkflow(t.Context(), "terminated", "", "a test"))
		run.exits(1)
		worker = first.start("worker")
		awaitEmpty(t, first)
		worker.signal(syscall.SIGTERM).exits(0)
	})
	t.Run("it wakes after the run has ended", func(t *testing.T) {
		worker := first.start("worker")
		struck := strikeAtWrite(b.Proxy, worker, syscall.SIGSTOP, "late/attempt-1/request.json", true)
		run := start("late")
		eventually(t, "the worker is paused", struck)
		other := first.start("worker")
		run.exits(0)
		other.signal(syscall.SIGTERM).exits(0)

		worker.signal(syscall.SIGCONT)
		eventually(t, "its call has ended", func() bool { return lateEnd.MatchString(worker.stderr.String()) })
		awaitEmpty(t, first)
		worker.signal(syscall.SIGTERM).exits(0)
		assert.Equal(t, "\n", pipeline.read("late.started"))
	})
}
