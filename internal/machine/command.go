package machine

import (
	"cmp"
	"context"
	"os"
	"regexp"
	"slices"
	"strconv"
	"time"

	"go.temporal.io/sdk/activity"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/machine/proc"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/store/logship"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// Command is a program that a step runs on the worker's machine.
type Command struct {
	// Name tells it from the step's other commands, and heads its part of the step's log.
	// What a command with no name puts in the background runs on until the run ends.
	Name string
	Args []string
	// Env is NAME=value, laid over the worker's variables and those that lead to the run's cluster.
	Env []string
	// Dir defaults to the test file's folder.
	Dir string
	// Timeout, if set, holds also while no worker is there.
	Timeout step.Duration
}

// CommandEnd is how a Command ended.
type CommandEnd struct {
	proc.State
	// Log is the path of its standard output and error.
	Log     string
	timeout step.Duration
}

var commandName = regexp.MustCompile(`^[\w-]{0,64}$`)

func (r Run) commandProcess(stepID, name string) (proc.Process, error) {
	if !commandName.MatchString(name) {
		return "", verdict.Newf(result.ExitInvalidInput, "a command's name has at most 64 letters, digits, _ and -, unlike %q", name)
	}
	if name != "" {
		return r.Processes().Process("process." + stepID + "." + name), nil
	}
	return r.Processes().Process(CommandPrefix + stepID), nil
}

// RunCommand starts a command, ships its output as the step's log, and waits for its end.
// A second call finds the process, or how it ended, and never starts it again. If ctx ends
// first the command goes on, until StopCommand or the end of the run.
//
// The error says only that the end could not be awaited. [CommandEnd.Err] judges the end.
func (r Run) RunCommand(ctx context.Context, stepID string, c Command) (CommandEnd, error) {
	process, err := r.commandProcess(stepID, c.Name)
	if err != nil {
		return CommandEnd{}, err
	}
	if err := r.startCommand(ctx, process, stepID, c); err != nil {
		return CommandEnd{}, err
	}
	log := r.StepLog(stepID, process.Output())
	log.Files = func() map[string]string { return map[string]string{c.Name: process.Output()} }
	state, err := r.Await(ctx, process, log, func() {
		Show(ctx, protocol.Live{Message: disk.LastLine(process.Output())})
	})
	return CommandEnd{state, process.Output(), c.Timeout}, err
}

func (r Run) startCommand(ctx context.Context, process proc.Process, stepID string, c Command) error {
	if len(c.Args) == 0 {
		return verdict.New(result.ExitInvalidInput, "the command names no program")
	}
	if _, err := r.StepDir(stepID); err != nil {
		return err
	}
	var cluster []string
	if _, err := disk.ReadJSON(r.ClusterEnv(), &cluster); err != nil {
		return err
	}
	own := []string{"LONGHAUL_RUN_ID=" + r.Env.RunID, "LONGHAUL_ATTEMPT=" + strconv.Itoa(r.Env.Attempt)}
	return r.Start(ctx, process, proc.Spec{
		Args: c.Args, Env: slices.Concat(os.Environ(), cluster, own, c.Env), Dir: cmp.Or(c.Dir, r.Env.Dir, r.Path("files")),
		Linger: c.Name == "", Timeout: c.Timeout.Std(), Grace: protocol.CommandGrace,
	})
}

// StopCommand ends a command and all below it, or keeps it from starting. A second call does nothing.
func (r Run) StopCommand(ctx context.Context, stepID, name string, grace time.Duration) error {
	process, err := r.commandProcess(stepID, name)
	if err != nil {
		return err
	}
	return process.Stop(ctx, grace)
}

// Err is nil if the command exited with 0 of its own accord, and else says who is to blame.
func (e CommandEnd) Err() error {
	if err := LostError("the command", e.State); err != nil {
		return err
	}
	switch {
	case e.Exit.Overran:
		return step.Failed("it ran past its timeout of %s", e.timeout)
	case e.Exit.Stopped:
		return verdict.New(result.ExitCancelled, "the command was still running")
	case e.Exit.Code != 0:
		return step.Failed("%s", describeExit("the command", e.Exit, e.Log))
	default:
		return nil
	}
}

// Await watches a process until it has ended, and ships its log meanwhile and at
// the end. It calls look, if given, each time that it finds the process running.
func (r Run) Await(ctx context.Context, p proc.Process, log logship.Shipper, look func()) (state proc.State, err error) {
	began := time.Now()
	shipAt := began.Add(2 * time.Second)
	policy := poll.Policy{Every: 10 * time.Millisecond, UpTo: 500 * time.Millisecond}
	err = policy.Until(ctx, func(ctx context.Context) (bool, error) {
		state, err = p.State()
		switch {
		case err != nil:
			return false, err
		case state.Phase == proc.NotStarted:
			return false, proc.ErrClosed
		case state.Phase != proc.Running:
			return true, log.Ship(ctx)
		}
		if look != nil {
			look()
		}
		if time.Now().After(shipAt) {
			if err := log.Ship(ctx); err != nil {
				activity.GetLogger(ctx).Warn("The log will be saved later.", "error", err)
			}
			// The pause grows, so that a long process makes few chunks.
			shipAt = time.Now().Add(min(2*time.Second+time.Since(began)/20, 30*time.Second))
		}
		return false, nil
	})
	return state, err
}
