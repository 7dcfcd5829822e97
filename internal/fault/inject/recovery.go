package inject

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/fault"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/machine/proc"
	"github.com/longhaul-tests/longhaul/internal/machine/reexec"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/result"
)

// timerTask times the recovery from one fault in a process of its own, so that
// the figure holds whether or not a worker is there.
var timerTask = reexec.Task[Job, protocol.Recovery]{Helper: "__await_recovery", InputFile: "job.json", OutputFile: fault.OutcomeFile}

func init() { timerTask.Serve(runTimer) }

func runTimer(ctx context.Context, files reexec.Folder[Job, protocol.Recovery], job Job) error {
	folder := fault.Folder(files.Dir)
	if disk.Exists(folder.Outcome()) {
		return nil
	}
	recovery, err := timeRecovery(ctx, job, folder)
	if err != nil {
		return err
	}
	return files.WriteOutput(recovery)
}

// timeRecovery prints what is lacking, whenever that changes.
func timeRecovery(ctx context.Context, job Job, folder fault.Folder) (protocol.Recovery, error) {
	injector, err := open(job.Slot, nil)
	if err != nil {
		return protocol.Recovery{}, err
	}
	within := job.Config.RecoverWithin + job.Lasts()
	var (
		after             time.Duration
		health, ofProduct Health
		ofProductAt       time.Time
	)
	err = poll.Until(ctx, time.Second, func() (bool, error) {
		var sent time.Time
		if found, err := disk.ReadJSON(folder.Sent(), &sent); !found {
			return false, errors.Join(err, os.RemoveAll(folder.Unwatched()))
		}
		before := health.Lack
		health = injector.Health(ctx, job)
		_, _ = disk.ReadJSON(folder.Sent(), &sent) // The injector may just have corrected it.
		after = time.Since(sent)
		if health.Lack != before {
			fmt.Printf("%.0fs after %s: %s\n", after.Seconds(), job.Name(), cmp.Or(health.Lack, "the cluster is whole"))
		}
		if health.Lack == "" {
			return true, nil
		}
		if health.Code != result.ExitLost {
			_ = os.Remove(folder.Unwatched()) // If it stays, a figure that holds is left out.
		}
		if health.Code == result.ExitStepFailed {
			ofProduct, ofProductAt = health, time.Now()
		}
		// A fault that has not hit is still to come: its worker may have died just before it.
		return after >= within.Std() && !health.Unhit, nil
	})
	recovery := protocol.Recovery{Index: job.Index, AfterS: after.Round(100 * time.Millisecond).Seconds()}
	_, _ = disk.ReadJSON(folder.Reverted(), &recovery.RevertedAt) // Most faults have none.
	switch {
	case err != nil:
	case health.Lack != "":
		// The last look may fall just after a later fault, when the infrastructure always
		// lacks something. So the product is blamed if it lacked anything in the second half.
		if time.Since(ofProductAt) < within.Std()/2 {
			health = ofProduct
		}
		if health.Explain != nil {
			health.Lack = health.Explain(ctx)
		}
		recovery.Code = health.Code
		recovery.Reason = fmt.Sprintf("the cluster did not recover within %s of %s, of %s: %s", within, job.Name(), job.What(), health.Lack)
	case disk.Exists(folder.Unwatched()):
		fmt.Printf("The recovery from %s came while its timer was gone, so that time is an upper bound.\n", job.Name())
		recovery.Untimed = true
		// It may have taken any time up to this look, so it counts only if even that is soon enough.
		if recovery.AfterS > within.Std().Seconds() {
			recovery.Code = result.ExitUnmeasured
			recovery.Reason = fmt.Sprintf("nobody saw whether the cluster recovered within %s of %s: "+
				"the process that timed it was lost, and it was whole after %.0fs", within, job.Name(), recovery.AfterS)
		}
	}
	return recovery, err
}

// timer supervises the process that times the recovery from one fault. A successor is told that it is one.
func (s Step) timer(index int) machine.Supervisor {
	folder := s.folder(index)
	return machine.Supervisor{
		Run: s.launcher, Name: "recovery." + s.id + "." + strconv.Itoa(index), Task: timerTask.At(string(folder)).Mailbox, MaxRestarts: 100,
		What: "the process that times the recovery from " + protocol.Slot{Index: index}.Name(),
		Prepare: func(_ context.Context, restart bool) error {
			if !restart {
				return nil
			}
			return disk.Replace(folder.Unwatched(), nil, disk.Private)
		},
	}
}

func (s Step) startTimer(ctx context.Context, job Job) error {
	files := timerTask.At(string(s.folder(job.Index)))
	if err := disk.Mkdir(files.Dir); err != nil {
		return err
	}
	// A timer from before an upgrade of the worker may be about to read its own.
	if !disk.Exists(files.Path(timerTask.InputFile)) {
		if err := files.WriteInput(job); err != nil {
			return err
		}
	}
	return s.timer(job.Index).Ensure(ctx)
}

func (s Step) latestTimer(index int) proc.Process {
	all := s.timer(index).Processes()
	return all[len(all)-1]
}

// pollTimer gives the timer's outcome if there is one, and else replaces it if it was lost.
func (s Step) pollTimer(ctx context.Context, index int) (recovery protocol.Recovery, done bool, err error) {
	return machine.Poll(ctx, s.timer(index), timerTask.At(string(s.folder(index))))
}

// catchUp lets the successors of lost timers see the cluster before the next fault,
// whose damage they would take for that of their own.
func (s Step) catchUp(ctx context.Context, next int) error {
	const firstLookWithin = 15 * time.Second
	giveUpAt := time.Now().Add(firstLookWithin)
	for index := 1; index < next; index++ {
		folder := s.folder(index)
		if disk.Exists(folder.Outcome()) || !disk.Exists(folder.Sent()) {
			continue
		}
		err := poll.Until(ctx, 100*time.Millisecond, func() (bool, error) {
			_, done, err := s.pollTimer(ctx, index)
			return done || !disk.Exists(folder.Unwatched()) || time.Now().After(giveUpAt), err
		})
		// The timer of a miss has been stopped.
		if err != nil && !errors.Is(err, proc.ErrClosed) {
			return err
		}
	}
	return nil
}

// AwaitRecovery stores and returns the outcomes that the timers of the open faults have reached, as
// soon as there is one. It gives none at until, if that is set. A second call finds them in the store.
func (s Step) AwaitRecovery(ctx context.Context, open []int, until time.Time) (recoveries []protocol.Recovery, err error) {
	err = poll.Until(ctx, 250*time.Millisecond, func() (bool, error) {
		for _, index := range open {
			recovery, err := s.takeRecovery(ctx, index)
			if err != nil {
				return false, err
			}
			if recovery != nil {
				recoveries = append(recoveries, *recovery)
			}
		}
		return len(recoveries) > 0 || !until.IsZero() && time.Now().After(until), nil
	})
	if err == nil && len(recoveries) > 0 {
		err = s.shipLog(ctx)
	}
	return recoveries, err
}

// takeRecovery gives nil while the timer is waiting.
func (s Step) takeRecovery(ctx context.Context, index int) (*protocol.Recovery, error) {
	if err := s.revertOwnIfDue(ctx, index); err != nil {
		return nil, err
	}
	recovery, done, err := s.pollTimer(ctx, index)
	if err != nil || !done {
		machine.Show(ctx, protocol.Live{Message: disk.LastLine(s.latestTimer(index).Output())})
		return nil, err
	}
	key := s.run.Keys.Recovery(s.id, index)
	if stored, err := store.GetJSON(ctx, s.run.Store, key, &recovery); stored || err != nil {
		return &recovery, err
	}
	if err := store.PutJSON(ctx, s.run.Store, key, recovery); err != nil {
		return nil, err
	}
	var timeline []byte
	for _, timer := range s.timer(index).Processes() {
		output, _ := os.ReadFile(timer.Output()) // The figure is stored; this is only commentary.
		timeline = append(timeline, output...)
	}
	return &recovery, s.log(string(timeline))
}
