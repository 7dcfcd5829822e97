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
// with 0, or NotStarted if there was no such thing. What outlives its shim is still Running.
func (p Process) Background(ctx context.Context) (State, error) {
	state, err := p.State()
	if err != nil || !state.Exit.Background || state.Exit.Code != 0 {
		return State{}, err
	}
	// If some of it has just ended, the shim is about to say why.
	giveUpAt := time.Now().Add(10 * time.Second)
	err = poll.Until(ctx, pollEvery, func() (bool, error) {
		if state, err = p.stateBy(backgroundExitFile); err != nil || state.Phase == Exited {
			return true, err
		}
		children := p.children()
		whole := len(children) > 0 && !slices.ContainsFunc(children, func(child Identity) bool { return !child.Alive() })
		if whole {
			state.Phase = Running
		}
		return whole || state.Phase == Lost || time.Now().After(giveUpAt), nil
	})
	return state, err
}

// children gives those that the shim had when it last looked, adopted ones too.
func (p Process) children() (children []Identity) {
	_, _ = disk.ReadJSON(p.file(childrenFile), &children) // Without it, none is known.
	return children
}

// linger looks after what the process left running, and records how that ended.
func (s *shim) linger(childless <-chan struct{}) error {
	for s.hasChildren(childless) {
		if why, _ := s.mustEnd(); why != nil {
			return errors.Join(s.sweep(childless), s.record(backgroundExitFile, *why))
		}
		time.Sleep(shimTick)
		s.look()
	}
	exit := Exit{Code: -1, DiskFull: s.diskWasFull()}
	exit.Interrupted = s.signalledWithin(longDoubt)
	return s.record(backgroundExitFile, exit)
}

// hasChildren asks the reaper first, since the list may miss one that is being adopted.
func (s *shim) hasChildren(childless <-chan struct{}) bool {
	select {
	case <-childless:
		return len(s.children) > 0
	default:
		return true
	}
}

// noteChildren lets them be found without the shim, whatever they do to their environment.
func (s *shim) noteChildren() {
	s.notedAt = time.Now()
	var now []Identity
	for _, pid := range slices.Sorted(slices.Values(ownChildren(s.process))) {
		if child := Identify(pid); child.Birth != "" {
			now = append(now, child)
		}
	}
	if !slices.Equal(now, s.children) && (len(now) == 0 || disk.WriteJSON(s.process.file(childrenFile), now) == nil) {
		s.children = now
	}
}
