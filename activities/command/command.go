// Package command has the activities of the `command` step.
package command

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"strconv"

	"github.com/longhaul-tests/longhaul/internal/disk"
	"github.com/longhaul-tests/longhaul/internal/host"
	"github.com/longhaul-tests/longhaul/internal/outputjson"
	"github.com/longhaul-tests/longhaul/internal/proc"
	"github.com/longhaul-tests/longhaul/internal/verdict"
	"github.com/longhaul-tests/longhaul/internal/wire"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// Register adds the activities to a machine's worker.
func Register(r host.Registry, h host.Host) {
	a := activities{h}
	host.Register(r, wire.RunCommand, host.Patient(a.run))
	host.Register(r, wire.StopCommand, a.stop)
}

type activities struct{ host host.Host }

func processOf(run host.Run, stepID string) proc.Process {
	return run.Processes().Process("command." + stepID)
}

// run starts the script and waits for its end. A second call finds the process,
// or how it ended, and never starts it again.
func (a activities) run(ctx context.Context, in wire.Call[step.Command]) (step.Output, error) {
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
		host.Show(ctx, wire.Live{Message: disk.LastLine(process.Output())})
	})
	if err != nil {
		return step.Output{}, err
	}
	out, readErr := readMetrics(metricsFile)
	code, reason := verdict.Of(host.Vanished("the command", state))
	switch exit := state.Exit; {
	case code != 0:
	case exit.Overran:
		code, reason = result.ExitStepFailed, "it ran past its timeout of "+in.Timeout.String()
	case exit.Stopped:
		code, reason = result.ExitCancelled, "the command was still running"
	case exit.Code != 0:
		code, reason = result.ExitStepFailed, "the command "+exit.String()
		if line := disk.LastLine(process.Output()); line != "" {
			reason += ": " + line
		}
	case readErr != nil:
		code, reason = result.ExitStepFailed, readErr.Error()
	default:
		out.EndedAt = exit.At
		return out, nil
	}
	return step.Output{}, verdict.New(code, reason, out)
}

func specOf(run host.Run, in wire.Call[step.Command], metricsFile string) (proc.Spec, error) {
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
		Args: []string{"/bin/sh", "-c", string(in.Config.Run)}, Dir: dir,
		Env: append(env, outputjson.Variable+"="+metricsFile), Linger: true,
		// The keeper holds it to its timeout also while no worker does.
		Timeout: in.Timeout.Std(), Grace: wire.CommandGrace,
	}, nil
}

func readMetrics(path string) (step.Output, error) {
	content, err := disk.ReadRange(path, 0, outputjson.MaxSize+1)
	if err != nil || len(content) == 0 {
		return step.Output{}, err
	}
	return outputjson.Read("what the command wrote to $"+outputjson.Variable, content)
}

// stop ends the script, which ends run. A second call does nothing.
func (a activities) stop(ctx context.Context, in wire.StopInput) (wire.None, error) {
	run, err := a.host.Open(in.Env)
	if err == nil {
		err = processOf(run, in.StepID).Stop(ctx, in.Grace)
	}
	return wire.None{}, err
}
