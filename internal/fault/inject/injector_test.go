package inject

import (
	"context"
	"encoding/json"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
)

// arena is a cluster with the healthy victims a, b and c, in that order of age.
type arena struct {
	// slot chooses the kind, and aims it at those three.
	slot protocol.Slot
	// replace puts a healthy victim in the place of one, whether or not that has been hit.
	replace func(name, uid string)
	// silence makes the cluster fail every call.
	silence func()
}

// testInjector is the contract of an Injector. Every kind runs it.
func testInjector(t *testing.T, newArena func(*testing.T) arena) {
	ctx := context.Background()
	start := func(t *testing.T) (arena, Injector, Job) {
		a := newArena(t)
		injector, err := open(a.slot, nil)
		require.NoError(t, err)
		candidates, err := injector.Candidates(ctx, a.slot)
		require.NoError(t, err)
		require.Len(t, candidates, 3)
		for i, name := range []string{"a", "b", "c"} {
			require.Equal(t, name, candidates[i].Name)
			require.True(t, candidates[i].Healthy)
		}
		require.NotEmpty(t, candidates[1].Inspect(ctx))

		job := Job{Slot: a.slot}
		job.Victim = &candidates[1].Victim
		require.NoError(t, injector.Prepare(ctx, &job))
		require.NoError(t, injector.Prepare(ctx, &job))
		// The job and the injector that finishes it are in another process.
		encoded, err := json.Marshal(job)
		require.NoError(t, err)
		job = Job{}
		require.NoError(t, json.Unmarshal(encoded, &job))
		injector, err = open(job.Slot, nil)
		require.NoError(t, err)
		return a, injector, job
	}
	answer := func(yes bool, err error) bool {
		require.NoError(t, err)
		return yes
	}
	uids := func(injector Injector, job Job) (uids []string) {
		candidates, err := injector.Candidates(ctx, job.Slot)
		require.NoError(t, err)
		for _, candidate := range candidates {
			uids = append(uids, candidate.UID)
		}
		return uids
	}

	t.Run("nothing is hit before Inject", func(t *testing.T) {
		_, injector, job := start(t)
		assert.True(t, answer(injector.Exists(ctx, *job.Victim)))
		health := injector.Health(ctx, job)
		assert.True(t, health.Unhit)
		assert.NotEmpty(t, health.Lack)
		assert.Equal(t, []string{"a-1", "b-1", "c-1"}, uids(injector, job))
	})
	t.Run("only the victim is hit, once", func(t *testing.T) {
		_, injector, job := start(t)
		assert.True(t, answer(injector.Inject(ctx, job.Slot)))
		assert.False(t, answer(injector.Exists(ctx, *job.Victim)))
		assert.False(t, answer(injector.Inject(ctx, job.Slot)))
		assert.Equal(t, []string{"a-1", "c-1"}, uids(injector, job))
	})
	t.Run("a replacement of the same name is spared", func(t *testing.T) {
		a, injector, job := start(t)
		a.replace("b", "b-2")
		assert.False(t, answer(injector.Exists(ctx, *job.Victim)))
		assert.False(t, answer(injector.Inject(ctx, job.Slot)))
		assert.Equal(t, []string{"a-1", "c-1", "b-2"}, uids(injector, job))
	})
	t.Run("the cluster lacks something until it has recovered", func(t *testing.T) {
		a, injector, job := start(t)
		require.True(t, answer(injector.Inject(ctx, job.Slot)))
		health := injector.Health(ctx, job)
		assert.NotEmpty(t, health.Lack)
		assert.False(t, health.Unhit)
		assert.Contains(t, []int{result.ExitStepFailed, result.ExitCluster}, health.Code)
		a.replace("b", "b-2")
		assert.Empty(t, injector.Health(ctx, job).Lack)
	})
	t.Run("silence is neither an answer nor a verdict", func(t *testing.T) {
		a, injector, job := start(t)
		a.silence()
		_, listing := injector.Candidates(ctx, job.Slot)
		_, looking := injector.Exists(ctx, *job.Victim)
		_, injecting := injector.Inject(ctx, job.Slot)
		for _, err := range []error{listing, looking, injecting} {
			require.Error(t, err)
			assert.False(t, verdict.Has(err))
		}
		health := injector.Health(ctx, job)
		assert.NotEmpty(t, health.Lack)
		assert.Equal(t, result.ExitLost, health.Code)
	})
}

func TestTheFakeKeepsTheContract(t *testing.T) {
	testInjector(t, func(t *testing.T) arena {
		f := newFake(t, "a", "b", "c")
		return arena{protocol.Slot{Kind: fakeKind}, f.replace, func() {
			f.victims, f.fail = nil, func(string) error { return errors.New("no answer") }
			f.health = stays(Health{Lack: "no answer", Code: result.ExitLost})
		}}
	})
}

func TestAnUnknownKindIsAnError(t *testing.T) {
	_, err := open(protocol.Slot{Kind: "flood"}, nil)
	assert.ErrorContains(t, err, `this worker knows no fault of the kind "flood"`)
}
