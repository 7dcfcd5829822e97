package inject

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/machine/proc"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// rig is a Step on a fake cluster with the one victim a. Its timers are goroutines.
type rig struct {
	Step
	*fake
	t       *testing.T
	slot    protocol.Slot
	started map[proc.Process]bool
}

func newRig(t *testing.T) *rig {
	results, err := store.Open(t.TempDir())
	require.NoError(t, err)
	run := machine.Run{Workspace: machine.Workspace(t.TempDir()), Store: results, Keys: store.AttemptOf("run", 1)}
	require.NoError(t, errors.Join(disk.Mkdir(run.Path("steps")), disk.Mkdir(string(run.Processes()))))
	r := &rig{fake: newFake(t, "a"), t: t, started: map[proc.Process]bool{}}
	r.Step = Step{run: run, launcher: r, id: "chaos"}
	r.slot = protocol.Slot{Kind: fakeKind, Index: 1, Role: protocol.RoleWorker, Due: time.Now()}
	r.slot.StepID = "chaos"
	r.slot.Config = protocol.FaultConfig{Every: step.Duration(time.Minute), RecoverWithin: step.Duration(5 * time.Minute)}
	return r
}

func (r *rig) Processes() proc.Group { return r.run.Processes() }

func (r *rig) StartHelper(_ context.Context, p proc.Process, _, dir string) error {
	if r.started[p] {
		return nil
	}
	r.started[p] = true
	job, _, err := timerTask.At(dir).Input()
	var timer sync.WaitGroup
	timer.Go(func() { _ = runTimer(r.t.Context(), timerTask.At(dir), job) })
	r.t.Cleanup(timer.Wait)
	return err
}

// play makes one slot's calls as the workflow does, and says how it ended.
func (r *rig) play(afterPick, afterInject func(*rig)) string {
	describe := func(err error) string {
		code, reason := verdict.Of(err)
		return fmt.Sprintf("exit %d: %s", code, reason)
	}
	ctx := r.t.Context()
	slot, err := r.Pick(ctx, r.slot)
	if err != nil {
		return describe(err)
	}
	if afterPick != nil {
		afterPick(r)
	}
	outcome, err := r.Step.Inject(ctx, slot)
	if err != nil {
		return describe(err)
	}
	again, err := r.Step.Inject(ctx, slot)
	require.NoError(r.t, err)
	assert.Equal(r.t, outcome, again)
	if outcome.Missed != nil {
		assert.Empty(r.t, r.hits)
		return fmt.Sprintf("missed, excused %t: %s", outcome.Infra, outcome.Missed.Reason)
	}
	assert.Equal(r.t, []string{"a-1"}, r.hits)
	if afterInject != nil {
		afterInject(r)
	}
	recoveries, err := r.AwaitRecovery(ctx, []int{1}, time.Time{})
	require.NoError(r.t, err)
	if recovery := recoveries[0]; recovery.Code != 0 {
		return describe(verdict.New(recovery.Code, recovery.Reason))
	}
	return fmt.Sprintf("recovered after %.0fs, untimed %t", recoveries[0].AfterS, recoveries[0].Untimed)
}

func stays(health Health) func(time.Duration) Health {
	return func(time.Duration) Health { return health }
}

// turns gives first until so long after the hit, and second from then on.
func turns(first Health, at time.Duration, second Health) func(time.Duration) Health {
	return func(after time.Duration) Health {
		if after < at {
			return first
		}
		return second
	}
}

// failsFor makes one call of the fake fail for a time.
func failsFor(call string, d time.Duration, err error) func(string) error {
	until := time.Now().Add(d)
	return func(called string) error {
		if called == call && time.Now().Before(until) {
			return err
		}
		return nil
	}
}

func TestEachCauseHasItsVerdict(t *testing.T) {
	explain := func(context.Context) string { return "no node has room" }
	var (
		silent, refused = errors.New("no answer"), verdict.New(result.ExitCluster, "forbidden")
		noReplica       = Health{Lack: "no replica", Code: result.ExitStepFailed}
		noPod           = Health{Lack: "no pod", Code: result.ExitCluster, Explain: explain}
		unseen          = Health{Lack: "no answer", Code: result.ExitLost}
	)
	loseTimer := func(r *rig) {
		time.Sleep(1500 * time.Millisecond)
		require.NoError(r.t, r.timer(1).Prepare(r.t.Context(), true))
	}
	const (
		recovered    = "recovered after 20s, untimed false"
		notRecovered = "the cluster did not recover within 5m of kill 1, of the worker a: "
		away         = "missed, excused true: the worker or Temporal was away when it was due"
		gone         = "missed, excused true: something else deleted the victim first"
	)
	for cause, c := range map[string]struct {
		before, afterPick, afterInject func(*rig)
		health                         func(time.Duration) Health
		want                           string
	}{
		"all goes well":      {want: recovered},
		"there is no victim": {before: func(r *rig) { r.victims = nil }, want: "missed, excused false: no worker was running"},
		"too few are healthy": {
			before: func(r *rig) { r.slot.Config.MinHealthy = 1 },
			want:   "missed, excused false: it would have left 0 healthy, and min_healthy is 1",
		},
		"the worker is away before the pick": {before: func(*rig) { time.Sleep(31 * time.Second) }, want: away},
		"the worker is away after the pick":  {afterPick: func(*rig) { time.Sleep(31 * time.Second) }, want: away},
		"the cluster is silent for a while": {
			before: func(r *rig) { r.fail = failsFor("candidates", 29*time.Second, silent) }, want: recovered,
		},
		"the cluster is silent for too long": {
			before: func(r *rig) { r.fail = failsFor("candidates", 31*time.Second, silent) }, want: "missed, excused true: no answer",
		},
		"the pick is refused": {
			before: func(r *rig) { r.fail = failsFor("candidates", time.Second, refused) }, want: "exit 15: forbidden",
		},
		"the victim is replaced meanwhile": {afterPick: func(r *rig) { r.replace("a", "a-2") }, want: gone},
		"the victim goes at the last moment": {want: gone, afterPick: func(r *rig) {
			r.fail = func(call string) error {
				if call == "prepare" {
					r.replace("a", "a-2")
				}
				return nil
			}
		}},
		"the reply to the fault is lost": {afterPick: func(r *rig) { r.fail = failsFor("reply", time.Hour, silent) }, want: recovered},
		"a fault that has begun is made however late": {
			afterPick: func(r *rig) { r.fail = failsFor("inject", 4*time.Minute, silent) }, want: recovered,
		},
		"the fault never gets through": {
			afterPick: func(r *rig) { r.fail = failsFor("inject", 6*time.Minute, silent) },
			want:      "exit 15: cannot make kill 1, of the worker a: no answer",
		},
		"the fault is refused": {afterPick: func(r *rig) { r.fail = failsFor("inject", time.Second, refused) }, want: "exit 15: forbidden"},

		"the product never recovers": {health: stays(noReplica), want: "exit 40: " + notRecovered + "no replica"},
		"the infrastructure never recovers": {
			health: turns(noReplica, 2*time.Minute, noPod), want: "exit 15: " + notRecovered + "no node has room",
		},
		"a later fault takes a pod": {
			health: turns(noReplica, 3*time.Minute, noPod), want: "exit 40: " + notRecovered + "no replica",
		},
		"the cluster cannot be seen": {health: stays(unseen), want: "exit 16: " + notRecovered + "no answer"},

		"a new timer sees the recovery": {afterInject: loseTimer, want: recovered},
		"nobody sees a recovery in time": {
			afterInject: loseTimer, health: turns(unseen, 5*time.Minute, Health{}), want: "recovered after 300s, untimed true",
		},
		"nobody sees a recovery until too late": {
			before:      func(r *rig) { r.slot.Config.RecoverWithin = step.Duration(19500 * time.Millisecond) },
			afterInject: loseTimer, health: turns(unseen, 20*time.Second, Health{}),
			want: "exit 17: nobody saw whether the cluster recovered within 19.5s of kill 1: " +
				"the process that timed it was lost, and it was whole after 20s",
		},
	} {
		t.Run(cause, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t)
				r.health = turns(noReplica, 20*time.Second, Health{})
				if c.health != nil {
					r.health = c.health
				}
				if c.before != nil {
					c.before(r)
				}
				assert.Equal(t, c.want, r.play(c.afterPick, c.afterInject))
			})
		})
	}
}

func TestAWorkerThatDiesWithinAFaultHitsNoSecondVictim(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		slot, err := r.Pick(t.Context(), r.slot)
		require.NoError(t, err)
		dying, die := context.WithCancel(t.Context())
		r.fail = func(call string) error {
			if call == "reply" {
				die()
				return context.Canceled
			}
			return nil
		}
		_, err = r.Step.Inject(dying, slot)
		require.ErrorIs(t, err, context.Canceled)

		time.Sleep(9500 * time.Millisecond)
		r.replace("a", "a-2")
		time.Sleep(time.Hour)
		outcome, err := r.Step.Inject(t.Context(), slot)
		require.NoError(t, err)
		assert.Equal(t, []any{"a-1", slot.Due.UTC()}, []any{outcome.Fault.UID, outcome.Fault.At})
		assert.Equal(t, []string{"a-1"}, r.hits)
		recoveries, err := r.AwaitRecovery(t.Context(), []int{1}, time.Time{})
		require.NoError(t, err)
		assert.Equal(t, []protocol.Recovery{{Index: 1, AfterS: 10}}, recoveries, "the timer needs no worker")
	})
}

func TestTheWaitForARecoveryEndsAtItsTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		slot, err := r.Pick(t.Context(), r.slot)
		require.NoError(t, err)
		_, err = r.Step.Inject(t.Context(), slot)
		require.NoError(t, err)
		until := time.Now().Add(time.Minute)
		recoveries, err := r.AwaitRecovery(t.Context(), []int{1}, until)
		require.NoError(t, err)
		assert.Empty(t, recoveries)
		assert.WithinDuration(t, until, time.Now(), time.Second)
	})
}
