package machine

import (
	"context"
	"strconv"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/machine/proc"
)

// mostRevivals ends a run whose helper is killed again and again.
const mostRevivals = 100

// Line is a helper and its successors, each of which started when the one before was gone.
// A Supervisor takes its place.
type Line struct{ First proc.Process }

func (l Line) member(n int) proc.Process {
	if n == 0 {
		return l.First
	}
	return l.First + proc.Process("+"+strconv.Itoa(n))
}

// Members lists them, the latest last. The first is listed even before it has started.
func (l Line) Members() []proc.Process {
	members := []proc.Process{l.First}
	for disk.Exists(string(l.member(len(members)))) {
		members = append(members, l.member(len(members)))
	}
	return members
}

// Latest is the one that stands for the line.
func (l Line) Latest() proc.Process {
	members := l.Members()
	return members[len(members)-1]
}

// Revive starts a successor if the latest was ended from outside the run, as by the
// deletion of the worker's pod. It calls `before`, if given, ahead of that. Two calls
// at once start one successor.
func (r Run) Revive(ctx context.Context, l Line, helper, dir string, before func() error) error {
	members := l.Members()
	latest := members[len(members)-1]
	state, err := latest.State()
	if err != nil {
		return err
	}
	if state.Phase == proc.NotStarted && len(members) > 1 {
		return r.StartHelper(ctx, latest, helper, dir) // A worker died as it did this.
	}
	if !killedFromOutside(state) || len(members) > mostRevivals {
		return nil
	}
	// The helper may have outlived its keeper.
	if err := latest.Stop(ctx, 0); err != nil {
		return err
	}
	if before != nil {
		if err := before(); err != nil {
			return err
		}
	}
	return r.StartHelper(ctx, l.member(len(members)), helper, dir)
}

func killedFromOutside(state proc.State) bool {
	exit := state.Exit
	return state.Phase == proc.Lost || exit.Interrupted || exit.Signal != "" && !exit.Stopped && !exit.Expired
}
