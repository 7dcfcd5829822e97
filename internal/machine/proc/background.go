package proc

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/base/poll"
)

// Background gives the state of what a process with Linger left running when it exited
// with 0, or NotStarted if there was no such thing. What outlives its keeper is still Running.
func (p Process) Background(ctx context.Context) (State, error) {
	state, err := p.State()
	if err != nil || !state.Exit.Background || state.Exit.Code != 0 {
		return State{}, err
	}
	// If some of it has just ended, the keeper is about to say why.
	patience := time.Now().Add(10 * time.Second)
	err = poll.Until(ctx, pollEvery, func() (bool, error) {
		if state, err = p.stateBy(backgroundExitFile); err != nil || state.Phase == Exited {
			return true, err
		}
		children := p.children()
		whole := len(children) > 0 && !slices.ContainsFunc(children, func(child Identity) bool { return !child.Alive() })
		if whole {
			state.Phase = Running
		}
		return whole || state.Phase == Lost || time.Now().After(patience), nil
	})
	return state, err
}

// children gives those that the keeper had when it last looked, adopted ones too.
func (p Process) children() (children []Identity) {
	_, _ = disk.ReadJSON(p.file(childrenFile), &children) // Without it, none is known.
	return children
}

// linger looks after what the process left running, and records how that ended.
func (k *keeper) linger(childless <-chan struct{}) error {
	for k.hasChildren(childless) {
		if why, _ := k.mustEnd(); why != nil {
			return errors.Join(k.sweep(childless), k.record(backgroundExitFile, *why))
		}
		time.Sleep(keeperTick)
		k.look()
	}
	exit := Exit{Code: -1, DiskFull: k.diskWasFull()}
	exit.Interrupted = k.signalledWithin(longDoubt)
	return k.record(backgroundExitFile, exit)
}

// hasChildren asks the reaper first, since the list may miss one that is being adopted.
func (k *keeper) hasChildren(childless <-chan struct{}) bool {
	select {
	case <-childless:
		return len(k.children) > 0
	default:
		return true
	}
}

// noteChildren lets them be found without the keeper, whatever they do to their environment.
func (k *keeper) noteChildren() {
	k.notedAt = time.Now()
	var now []Identity
	for _, pid := range slices.Sorted(slices.Values(ownChildren(k.process))) {
		if child := Identify(pid); child.Birth != "" {
			now = append(now, child)
		}
	}
	if !slices.Equal(now, k.children) && (len(now) == 0 || disk.WriteJSON(k.process.file(childrenFile), now) == nil) {
		k.children = now
	}
}
