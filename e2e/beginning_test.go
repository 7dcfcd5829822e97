package e2e

import (
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"

	"github.com/longhaul-tests/longhaul/internal/store/s3test"
)

// beginning is a Temporal server, a pipeline and two machines, which reach S3 through a proxy of their own.
type beginning struct {
	*bucket
	temporal                client.Client
	pipeline, first, second *user
	workersProxy            *s3test.Proxy
}

func TestARunIsDisturbedAsItBegins(t *testing.T) {
	defer light(t)()
	b := &beginning{bucket: newBucket(t), pipeline: newUser(t)}
	b.temporal, b.workersProxy = startServer(b.pipeline), b.server.NewProxy()
	t.Cleanup(b.workersProxy.Close)
	b.pipeline.setenv(b.env()...)
	settings := append(s3test.Env(b.workersProxy.URL), "LONGHAUL_PATIENCE=30s") // A worker then sweeps every 3 s.
	b.first, b.second = newMachine(b.pipeline, settings...), newMachine(b.pipeline, settings...)
	for name, test := range map[string]func(*testing.T, *call){
		"another machine gets it":           b.takenElsewhere,
		"its worker dies with a plan":       b.killedWithAPlan,
		"it is terminated":                  b.terminated,
		"its worker wakes after its end":    b.wokenLate,
		"a retry is given up":               b.retryGivenUp,
		"a late plan takes a retry's place": b.numberTaken,
	} {
		t.Run(name, func(t *testing.T) {
			worker := b.first.start("worker")
			test(t, worker)
			if worker.cmd.Process.Signal(syscall.SIGTERM) == nil {
				worker.exits(0)
			}
			if len(b.first.workspaces()) > 0 {
				defer b.serve(b.first)()
				eventually(t, "a restarted worker has removed the workspace", func() bool { return len(b.first.workspaces()) == 0 })
			}
		})
	}
}

func (b *beginning) serve(machine *user) (stop func()) {
	worker := machine.start("worker")
	return func() { worker.signal(syscall.SIGTERM).exits(0) }
}

// run starts one whose command notes its starts. With `failing`, the first of them fails.
func (b *beginning) run(id string, failing bool) *call {
	return b.pipeline.start("run", "--id", id, "--results", b.location,
		b.pipeline.write(id+".yaml", `steps: [command: "echo >> %[1]s.started; ! %[2]t || [ $(wc -l < %[1]s.started) -gt 1 ]"]`, id, failing))
}

// at gives a worker's first such request to a hook.
func (b *beginning) at(method, key string, hook s3test.Hook) (happened func() bool) {
	var seen, done atomic.Bool
	b.workersProxy.Intercept(func(w http.ResponseWriter, r *http.Request, pass http.Handler) {
		if r.Method != method || !strings.HasSuffix(r.URL.Path, key) || seen.Swap(true) {
			pass.ServeHTTP(w, r)
			return
		}
		hook(w, r, pass)
		done.Store(true)
	})
	return done.Load
}

// strike signals a worker before it has the reply to a write, which fails unless it `arrives`.
func strike(worker *call, s syscall.Signal, arrives bool) s3test.Hook {
	return func(w http.ResponseWriter, r *http.Request, pass http.Handler) {
		reply := &httptest.ResponseRecorder{Code: http.StatusServiceUnavailable}
		if arrives {
			pass.ServeHTTP(reply, r)
		}
		_ = worker.cmd.Process.Signal(s)
		w.WriteHeader(reply.Code)
	}
}

func (b *beginning) terminate(t *testing.T, id string) s3test.Hook {
	return func(w http.ResponseWriter, r *http.Request, pass http.Handler) {
		assert.NoError(t, b.temporal.TerminateWorkflow(t.Context(), id, "", "a test"))
		pass.ServeHTTP(w, r)
	}
}

// lateEnd is logged when Resolve has failed, or Temporal has refused what it returned.
var lateEnd = regexp.MustCompile(`"Activity error.*longhaul.Resolve|"Task processing failed.* TaskQueue=longhaul .*ActivityWorker`)

func awaitLateEnd(t *testing.T, worker *call) {
	eventually(t, "the call that was given up has ended", func() bool { return lateEnd.MatchString(worker.stderr.String()) })
}

func (b *beginning) takenElsewhere(t *testing.T, worker *call) {
	b.at(http.MethodPut, "elsewhere/attempt-1/plan.json", strike(worker, syscall.SIGKILL, false))
	run := b.run("elsewhere", false)
	worker.exits(-1)
	defer b.serve(b.second)()
	run.exits(0)
	assert.NotEmpty(t, b.first.workspaces())
}

func (b *beginning) killedWithAPlan(_ *testing.T, worker *call) {
	b.at(http.MethodPut, "stored/attempt-1/plan.json", strike(worker, syscall.SIGKILL, true))
	run := b.run("stored", false)
	worker.exits(-1)
	defer b.serve(b.first)()
	run.exits(0)
}

func (b *beginning) terminated(t *testing.T, worker *call) {
	b.at(http.MethodPut, "terminated/attempt-1/plan.json", b.terminate(t, "terminated"))
	b.run("terminated", false).exits(1)
	awaitLateEnd(t, worker)
	eventually(t, "the worker has removed the workspace", func() bool { return len(b.first.workspaces()) == 0 })
}

func (b *beginning) wokenLate(t *testing.T, worker *call) {
	paused := b.at(http.MethodPut, "late/attempt-1/request.json", strike(worker, syscall.SIGSTOP, true))
	run := b.run("late", false)
	eventually(t, "the worker is paused", paused)
	stop := b.serve(b.first)
	run.exits(0)
	stop()
	awaitLateEnd(t, worker.signal(syscall.SIGCONT))
	assert.Equal(t, "\n", b.pipeline.read("late.started"))
}

func (b *beginning) retryGivenUp(t *testing.T, worker *call) {
	b.run("given-up", true).exits(40)
	b.at(http.MethodGet, "given-up/attempt-2/plan.json", b.terminate(t, "given-up"))
	b.pipeline.expect(1, "retry", "given-up", "--results", b.location)
	awaitLateEnd(t, worker)
	assert.Empty(t, b.read("given-up/attempt-2/request.json"), "it has written nothing")
}

func (b *beginning) numberTaken(t *testing.T, _ *call) {
	b.run("taken", true).exits(40)
	b.at(http.MethodPut, "taken/attempt-2/plan.json", func(w http.ResponseWriter, r *http.Request, pass http.Handler) {
		late := &s3.PutObjectInput{Bucket: &b.name, Key: new("nightly/taken/attempt-2/plan.json"), Body: strings.NewReader(`{"execution": "refused"}`)}
		_, err := b.server.Client.PutObject(t.Context(), late)
		assert.NoError(t, err)
		pass.ServeHTTP(w, r)
	})
	require.Equal(t, 3, b.pipeline.verdict(0, "retry", "taken", "--results", b.location).Attempt)
}
