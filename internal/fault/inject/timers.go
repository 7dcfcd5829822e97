package inject

import (
	"context"
	"errors"
	"os"
	"strconv"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/machine/proc"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/store"
)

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
