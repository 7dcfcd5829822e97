package machine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/machine/proc"
	"github.com/longhaul-tests/longhaul/internal/machine/reexec"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
)

// Launcher is the part of a Run that a Supervisor needs.
type Launcher interface {
	Processes() proc.Group
	StartHelper(ctx context.Context, p proc.Process, helper, dir string) error
}

// Supervisor starts a named helper once, finds it again, and restarts it if it was lost:
// killed from outside the run, or left to the end of its lease. One that ended by itself,
// was stopped, or reached the run's deadline is not restarted.
//
// Each start is a process with a folder of its own, and begins only when the one before is
// gone. Those folders are all the state there is, so any number of Supervisors with the
// same Name, in any workers, act as one.
type Supervisor struct {
	Run Launcher
	// Name is that of the first process. Its successors are NAME+1, NAME+2 and so on,
	// unless it is Numbered: then they are NAME.1, NAME.2, from the first on.
	Name     string
	Numbered bool
	// What is the helper in a message, as in "the load generator".
	What string
	// Task is the helper and its folder: the Mailbox of a reexec.Folder.
	Task reexec.Mailbox
	// MaxRestarts is zero for work that must not be done twice.
	MaxRestarts int
	// FailureCode is the exit code for a helper that fails and leaves no verdict. The default is result.ExitLost.
	FailureCode int

	// Prepare, if set, comes before each start, and after the end of the process before.
	// It may be called more than once for a start, even at the same time.
	Prepare func(ctx context.Context, restart bool) error
	// Stalled, if set, says that a process which runs, or has exited with 0, is not doing
	// its work. It then counts as lost.
	Stalled func(Status) bool
}

// Status is the latest process of a Supervisor, at one moment.
type Status struct {
	proc.State
	Process proc.Process
	// Restarts is how many came before it.
	Restarts int
}

func (s Supervisor) process(restarts int) proc.Process {
	name := s.Name
	if s.Numbered {
		name += "." + strconv.Itoa(restarts+1)
	} else if restarts > 0 {
		name += "+" + strconv.Itoa(restarts)
	}
	return s.Run.Processes().Process(name)
}

// Processes lists them, the latest last. The first is listed even before it has started.
func (s Supervisor) Processes() []proc.Process {
	all := []proc.Process{s.process(0)}
	for disk.Exists(string(s.process(len(all)))) {
		all = append(all, s.process(len(all)))
	}
	return all
}

// Status changes nothing.
func (s Supervisor) Status() (Status, error) {
	for {
		restarts := len(s.Processes()) - 1
		state, err := s.process(restarts).State()
		// A process that another worker has just replaced would look as if it had been stopped.
		if !disk.Exists(string(s.process(restarts + 1))) {
			return Status{state, s.process(restarts), restarts}, err
		}
	}
}

// Ensure returns nil if the helper runs, which it starts or restarts if need be. Else it says why
// the helper has ended for good: with proc.ErrClosed if it was stopped, and otherwise with a verdict.
func (s Supervisor) Ensure(ctx context.Context) error {
	status, err := s.Status()
	if err != nil {
		return err
	}
	return s.Reconcile(ctx, status)
}

// Reconcile is Ensure for a caller that takes the Status, then reads what the helper has
// written, and finds the work unfinished. In that order, nothing that it wrote is missed.
func (s Supervisor) Reconcile(ctx context.Context, status Status) error {
	healthy := status.Phase == proc.Running || status.Phase == proc.Exited && status.Exit.Succeeded()
	stalled := healthy && s.Stalled != nil && s.Stalled(status)
	switch {
	case status.Phase == proc.NotStarted:
		return s.start(ctx, status.Restarts)
	case status.Phase == proc.Running && !stalled:
		return nil
	case s.MaxRestarts == 0 || !stalled && !lost(status):
		return s.whyEnded(status)
	case status.Restarts >= s.MaxRestarts:
		return verdict.Newf(result.ExitLost, "%s was lost %d times", s.What, status.Restarts+1)
	default:
		return s.start(ctx, status.Restarts+1)
	}
}

// Stop ends the helper for good: SIGTERM, and after grace SIGKILL. To let it wind up its
// work instead, see [reexec.Mailbox.RequestStop].
func (s Supervisor) Stop(ctx context.Context, grace time.Duration) error {
	status, err := s.Status()
	if err == nil {
		err = status.Process.Stop(ctx, grace)
	}
	if err == nil && lost(status) {
		err = s.process(status.Restarts+1).Stop(ctx, 0) // Its successor never runs.
	}
	return err
}

// Poll gives a helper's output if there is one, and else does as Ensure. So a helper
// that has given its output is not restarted.
func Poll[In, Out any](ctx context.Context, s Supervisor, folder reexec.Folder[In, Out]) (out Out, done bool, err error) {
	status, err := s.Status()
	if err == nil {
		out, done, err = folder.Output()
	}
	if err != nil || done {
		return out, done, err
	}
	return out, false, s.Reconcile(ctx, status)
}

// start makes the process's folder first, so that another worker finishes a restart which this one began.
func (s Supervisor) start(ctx context.Context, restarts int) error {
	next := s.process(restarts)
	err := disk.Mkdir(string(next))
	if errors.Is(err, fs.ErrNotExist) {
		return proc.ErrClosed
	}
	if err == nil && restarts > 0 {
		err = s.process(restarts-1).Stop(ctx, 0) // It may be stalled, or have outlived its shim.
	}
	if err == nil && s.Prepare != nil {
		err = s.Prepare(ctx, restarts > 0)
	}
	if err != nil {
		return err
	}
	return s.Run.StartHelper(ctx, next, s.Task.Helper, s.Task.Dir)
}

func lost(status Status) bool {
	exit := status.Exit
	if exit.Expired {
		return status.Process.Leased()
	}
	return status.Phase == proc.Lost || exit.Interrupted || exit.Signal != "" && !exit.Stopped
}

func (s Supervisor) whyEnded(status Status) error {
	if status.Exit.Stopped {
		return proc.ErrClosed
	}
	if err := cmp.Or(LostError(s.What, status.State), s.Task.Failure()); err != nil {
		return err
	}
	return verdict.New(cmp.Or(s.FailureCode, result.ExitLost), describeExit(s.What, status.Exit, status.Process.Output()))
}

// describeExit quotes the last line of the log, if there is one.
func describeExit(what string, exit proc.Exit, log string) string {
	if line := disk.LastLine(log); line != "" {
		return fmt.Sprintf("%s %s: %s", what, exit, line)
	}
	return fmt.Sprintf("%s %s", what, exit)
}

// LostError gives the infrastructure error for a process whose end was neither
// its own doing nor the run's, and nil for any other.
func LostError(what string, state proc.State) error {
	switch exit := state.Exit; {
	case state.Phase == proc.Lost:
		return verdict.Newf(result.ExitLost, "%s was lost: its keeper was killed, or the machine restarted", what)
	case exit.Expired:
		return verdict.Newf(result.ExitInfraTimeout, "%s %s", what, exit)
	case exit.Interrupted:
		return verdict.Newf(result.ExitLost, "%s %s", what, exit)
	case exit.DiskFull && exit.Code != 0:
		return verdict.OfMachine(fmt.Errorf("the disk was full when %s ended", what))
	case exit.StartError != "":
		return verdict.Newf(result.ExitTool, "%s %s", what, exit)
	default:
		return nil
	}
}
