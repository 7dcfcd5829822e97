// Package command has the activities of the `command` step.
package command

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strconv"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/machine/proc"
	"github.com/longhaul-tests/longhaul/internal/metrics/outputjson"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// Register adds the activities to a machine's worker.
func Register(r machine.Registry, h machine.Host) {
	a := activities{h}
	machine.Register(r, protocol.RunCommand, machine.RetryStore(a.run))
	machine.Register(r, protocol.StopCommand, a.stop)
}

type activities struct{ host machine.Host }

func processOf(run machine.Run, stepID string) proc.Process {
	return run.Processes().Process(machine.CommandPrefix + stepID)
}

// run starts the script and waits for its end. A second call finds the process,
// or how it ended, and never starts it again.
func (a activities) run(ctx context.Context, in protocol.Call[step.Command]) (step.Output, error) {
	run, err := a.host.Open(in.Env)
	if err != nil {
		return step.Output{}, err
	}
	dir, err := run.StepDir(in.StepID)
	if err != nil {
		return step.Output{}, err
	}
	process, metricsFile := processOf(run, in.StepID), filepath.Join(dir, "output.json")
	spec, err := specOf(run, in, metricsFile)
	if err == nil {
		err = run.Start(ctx, process, spec)
	}
	if err != nil {
		return step.Output{}, err
	}

	log := run.StepLog(in.StepID, process.Output())
	state, err := run.Await(ctx, process, log, func() {
		machine.Show(ctx, protocol.Live{Message: disk.LastLine(process.Output())})
	})
	if err != nil {
		return step.Output{}, err
	}
	out, readErr := readMetrics(metricsFile, state.Exit)
	out.Background = state.Exit.Background
	if code, reason := verdict.Of(judge(state, process.Output(), in.Timeout, readErr)); code != 0 {
		return step.Output{}, verdict.New(code, reason, out)
	}
	if out.EndedAt = state.Exit.At; state.Exit.DiskFull {
		out.Note = "the disk was full while it ran, so its log may lack lines"
	}
	return out, nil
}

// judge says who is to blame for a command's end, given its log and the reading of its output.
func judge(state proc.State, log string, timeout step.Duration, readErr error) error {
	exit := state.Exit
	if err := machine.LostError("the command", state); err != nil {
		return err
	}
	switch {
	case exit.Overran:
		return step.Failed("it ran past its timeout of %s", timeout)
	case exit.Stopped:
		return verdict.New(result.ExitCancelled, "the command was still running")
	case exit.Code != 0:
		if complaint := mistake(exit.Code, log); complaint != "" {
			return verdict.OfTest("the shell could not run the command: " + complaint)
		} else if line := disk.LastLine(log); line != "" {
			return step.Failed("the command %s: %s", exit, line)
		}
		return step.Failed("the command %s", exit)
	default:
		return readErr
	}
}

func specOf(run machine.Run, in protocol.Call[step.Command], metricsFile string) (proc.Spec, error) {
	var cluster []string
	if _, err := disk.ReadJSON(run.ClusterEnv(), &cluster); err != nil {
		return proc.Spec{}, err
	}
	env := append(os.Environ(), cluster...)
	env = append(env, "LONGHAUL_RUN_ID="+in.Env.RunID, "LONGHAUL_ATTEMPT="+strconv.Itoa(in.Env.Attempt))
	for name, value := range in.Config.Env {
		env = append(env, name+"="+value)
	}
	dir := cmp.Or(in.Env.Dir, run.Path("files"))
	if in.Config.WorkingDir != "" {
		dir = run.Path("files", string(in.Config.WorkingDir))
	}
	return proc.Spec{
		Args: shellArgs(string(in.Config.Run)), Dir: dir,
		Env: append(env, outputjson.Variable+"="+metricsFile), Linger: true,
		// The keeper holds it to its timeout also while no worker does.
		Timeout: in.Timeout.Std(), Grace: protocol.CommandGrace,
	}, nil
}

func readMetrics(path string, exit proc.Exit) (step.Output, error) {
	const name = "what the command wrote to $" + outputjson.Variable
	content, err := disk.ReadRange(path, 0, outputjson.MaxSize+1)
	if err != nil {
		return step.Output{}, outputjson.Verdict(err)
	} else if !disk.Exists(path) {
		return step.Output{}, nil
	}
	out, err := outputjson.Read(name, content)
	switch cutShort := err != nil && out.Metrics == nil; {
	case cutShort && exit.DiskFull:
		return out, verdict.OfMachine(errors.New("the disk was full, and " + name + " is not whole"))
	case err != nil && len(content) > 0:
		return out, outputjson.Verdict(err)
	default:
		return out, nil
	}
}

// stop ends the script, which ends run. A second call does nothing.
func (a activities) stop(ctx context.Context, in protocol.StopInput) (protocol.None, error) {
	run, err := a.host.Open(in.Env)
	if err == nil {
		err = processOf(run, in.StepID).Stop(ctx, in.Grace)
	}
	return protocol.None{}, err
}
