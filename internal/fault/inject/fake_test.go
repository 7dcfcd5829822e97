package inject

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

const fakeKind protocol.FaultKind = "fake"

// fake is an Injector, and the cluster that it works on.
type fake struct {
	mu      sync.Mutex
	victims []protocol.Victim
	hits    []string
	hitAt   time.Time

	// fail, if set, gives the error of a call. For "reply", Inject has done its work.
	fail func(call string) error
	// health, if set, gives the cluster's so long after a hit. Else it lacks a victim until that is replaced.
	health func(after time.Duration) Health
}

func newFake(t *testing.T, names ...string) *fake {
	f := &fake{}
	for _, name := range names {
		f.replace(name, name+"-1")
	}
	kinds[fakeKind] = func(protocol.Slot, *step.Registry) (Injector, error) { return f, f.failure("open") }
	t.Cleanup(func() { delete(kinds, fakeKind) })
	return f
}

func (f *fake) replace(name, uid string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.victims = slices.DeleteFunc(f.victims, func(v protocol.Victim) bool { return v.Name == name })
	f.victims = append(f.victims, protocol.Victim{Name: name, UID: uid})
}

func (f *fake) failure(call string) error {
	if f.fail == nil {
		return nil
	}
	return f.fail(call)
}

func (f *fake) Candidates(context.Context, protocol.Slot) (candidates []Candidate, _ error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, victim := range f.victims {
		candidates = append(candidates, Candidate{Victim: victim, Healthy: true, Inspect: func(context.Context) []byte { return []byte("its state\n") }})
	}
	return candidates, f.failure("candidates")
}

func (f *fake) Exists(_ context.Context, victim protocol.Victim) (bool, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Contains(f.victims, victim), f.failure("exists")
}

func (f *fake) Prepare(context.Context, *Job) error { return f.failure("prepare") }

func (f *fake) Inject(_ context.Context, slot protocol.Slot) (bool, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	i := slices.Index(f.victims, *slot.Victim)
	if err := f.failure("inject"); err != nil || i < 0 {
		return false, err
	}
	f.victims, f.hits, f.hitAt = slices.Delete(f.victims, i, i+1), append(f.hits, slot.Victim.UID), time.Now()
	return true, f.failure("reply")
}

func (f *fake) Health(_ context.Context, job Job) Health {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case slices.Contains(f.victims, *job.Victim):
		return Health{Lack: "the victim has not ended", Code: result.ExitStepFailed, Unhit: true}
	case f.health != nil:
		return f.health(time.Since(f.hitAt))
	case !slices.ContainsFunc(f.victims, func(v protocol.Victim) bool { return v.Name == job.Victim.Name }):
		return Health{Lack: "the victim has no replacement", Code: result.ExitCluster}
	}
	return Health{}
}
