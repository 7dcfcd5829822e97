package e2e

import (
	"bytes"
	"context"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/store/s3test"
)

func between(random *rand.Rand, from, to float64) time.Duration {
	return time.Duration((from + random.Float64()*(to-from)) * float64(time.Second))
}

// awaitScript waits until one more step's script has started. The short form's few faults
// are timed by that: by the clock, a slow machine has them all before any step runs.
func (c *campaign) awaitScript(ctx context.Context) bool {
	started := func() int {
		notes, _ := filepath.Glob(filepath.Join(c.pipeline.dir, "*.[ab]"))
		return len(notes)
	}
	before := started()
	return poll.Until(ctx, 50*time.Millisecond, func() (bool, error) { return started() > before, nil }) == nil
}

// unleash starts the faults. They stop when ctx ends, and in the short form after one of each.
func (c *campaign) unleash(ctx context.Context, wg *sync.WaitGroup, endless bool) {
	wg.Go(func() { c.strikeProcesses(ctx, wg, endless) })
	wg.Go(func() {
		for poll.Sleep(ctx, 5*time.Second) {
			for _, worker := range c.workers {
				worker.supervised()
			}
			c.lone.worker.supervised()
		}
	})
	c.bucket.Intercept(c.unreliable(ctx, wg, "S3", stream(2), endless))
	if c.kube != nil {
		c.kube.intercept(c.unreliable(ctx, wg, "Kubernetes", stream(3), endless))
		c.guest.hook.Store(new(c.unreliable(ctx, wg, "Ray", stream(4), endless)))
	}
}

func (c *campaign) strikeProcesses(ctx context.Context, wg *sync.WaitGroup, endless bool) {
	type strike struct {
		name   string
		target *daemon
		kill   bool
	}
	strikes := []strike{{"Temporal", c.server, true}, {"Temporal", c.server, false}}
	for _, worker := range c.workers {
		strikes = append(strikes, strike{"a worker", worker, true}, strike{"a worker", worker, false})
	}
	random := stream(1)
	next := dealt(random, strikes)
	for n := 0; endless || n < len(strikes); n++ {
		// A pause outlasts the time-outs of a heartbeat, 5 s, and of a workflow task, 10 s.
		s, gap, down, paused := next(), between(random, 3, 12), between(random, 0, 3), between(random, 11, 14)
		if endless && !poll.Sleep(ctx, gap) || !endless && !c.awaitScript(ctx) {
			return
		}
		wg.Go(func() {
			s.target.Lock()
			defer s.target.Unlock()
			switch {
			case ctx.Err() != nil:
			case s.kill:
				c.count("fault: kill -9 of "+s.name, 1)
				s.target.kill()
				poll.Sleep(ctx, down)
				s.target.start()
			default:
				c.count("fault: pause of "+s.name, 1)
				_ = s.target.cmd.Process.Signal(syscall.SIGSTOP)
				poll.Sleep(ctx, paused)
				_ = s.target.cmd.Process.Signal(syscall.SIGCONT)
			}
		})
	}
}

// unreliable gives a proxy's hook, which spoils one request in eight, and all in an outage.
func (c *campaign) unreliable(ctx context.Context, wg *sync.WaitGroup, name string, random *rand.Rand, endless bool) s3test.Hook {
	var down atomic.Bool
	outages := rand.New(rand.NewPCG(random.Uint64(), 0))
	wg.Go(func() {
		for gap := between(outages, 8, 15); endless && poll.Sleep(ctx, gap) || !endless && c.awaitScript(ctx); gap = between(outages, 30, 90) {
			c.count("fault: outage of "+name, 1)
			down.Store(true)
			poll.Sleep(ctx, between(outages, 6, 15))
			if down.Store(false); !endless {
				return
			}
		}
	})
	var mu sync.Mutex
	return func(w http.ResponseWriter, r *http.Request, pass http.Handler) {
		mu.Lock()
		lot, delay := random.IntN(40), between(random, 0.1, 3)
		mu.Unlock()
		// A stream has no end to wait for, so it can only be refused.
		stream := r.Header.Get("Upgrade") != "" || r.URL.Query().Has("watch") || r.URL.Query().Has("follow")
		if r.Method != http.MethodGet && !stream {
			// A write that has left its sender arrives, whatever becomes of the sender.
			body, err := io.ReadAll(r.Body)
			if err != nil {
				panic(http.ErrAbortHandler)
			}
			var done func()
			r, done = outlivingItsSender(r)
			defer done()
			r.Body = io.NopCloser(bytes.NewReader(body))
		}
		fault := func(what string) { c.count("fault: "+name+" "+what, 1) }
		switch {
		case ctx.Err() != nil:
			pass.ServeHTTP(w, r)
		case down.Load():
			w.WriteHeader(http.StatusServiceUnavailable)
		case lot == 0:
			fault("request dropped")
			panic(http.ErrAbortHandler)
		case lot == 1:
			fault("5xx")
			w.WriteHeader(http.StatusInternalServerError)
		case lot == 2 && !stream:
			fault("reply dropped")
			s3test.LoseReply(w, r, pass)
		case lot == 3 && !stream:
			fault("5xx")
			pass.ServeHTTP(httptest.NewRecorder(), r)
			w.WriteHeader(http.StatusBadGateway)
		case lot == 4:
			fault("delayed")
			poll.Sleep(ctx, delay)
			fallthrough
		default:
			pass.ServeHTTP(w, r)
		}
	}
}
