// Package command has the activities of the `command` step.
package command

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/base/text"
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
	metricsFile := filepath.Join(dir, "output.json")
	// The file's time is from the same coarse clock as those of the artifacts.
	began, command := filepath.Join(dir, "began"), commandOf(run, in, metricsFile)
	if _, err := disk.WriteOnce(began, "\n"); err != nil {
		return step.Output{}, err
	}
	end, err := run.RunCommand(ctx, in.StepID, command)
	if err != nil {
		return step.Output{}, err
	}
	out, readErr := readMetrics(metricsFile, end.Exit)
	out.Background = end.Exit.Background
	if info, err := os.Stat(began); err == nil {
		var left []string
		if out.Artifacts, left, err = run.KeepArtifacts(ctx, in.StepID, machine.FindArtifacts(command.Dir, in.Config.Artifacts, info.ModTime())); err != nil {
			return step.Output{}, err
		} else if len(left) > 0 {
			out.Note = "these artifacts are past the limit, or cannot be read: " + text.Clip(strings.Join(left, ", "), 300)
		}
	}
	if code, reason := verdict.Of(cmp.Or(judge(end), readErr)); code != 0 {
		return step.Output{}, verdict.New(code, reason, out)
	}
	out.EndedAt = end.Exit.At
	if end.Exit.DiskFull {
		out.Note = "the disk was full while it ran, so its log may lack lines"
	}
	return out, nil
}

// judge blames the test, not the product, for a script that the shell could not run.
func judge(end machine.CommandEnd) error {
	err := end.Err()
	if code, _ := verdict.Of(err); code == result.ExitStepFailed && !end.Exit.Overran {
		if complaint := mistake(end.Exit.Code, end.Log); complaint != "" {
			return verdict.OfTest("the shell could not run the command: " + complaint)
		}
	}
	return err
}

func commandOf(run machine.Run, in protocol.Call[step.Command], metricsFile string) machine.Command {
	command := machine.Command{Args: shellArgs(string(in.Config.Run)), Timeout: in.Timeout, Dir: cmp.Or(run.Env.Dir, run.Path("files"))}
	for name, value := range in.Config.Env {
		command.Env = append(command.Env, name+"="+value)
	}
	command.Env = append(command.Env, outputjson.Variable+"="+metricsFile)
	if in.Config.WorkingDir != "" {
		command.Dir = run.Path("files", string(in.Config.WorkingDir))
	}
	return command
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
		err = run.StopCommand(ctx, in.StepID, "", in.Grace)
	}
	return protocol.None{}, err
}

// shellName is the script's $0. The shell begins its own complaints with it, which tells
// them from those of a script that it calls.
const shellName = "longhaul-command"

// shellArgs runs a script as CI systems do: the first command that fails ends it.
func shellArgs(script string) []string {
	if bash, err := exec.LookPath("bash"); err == nil {
		return []string{bash, "--noprofile", "--norc", "-eo", "pipefail", "-c", script, shellName}
	}
	return []string{"/bin/sh", "-ec", script, shellName}
}

// mistake gives the shell's complaint if it could not parse the script, or not find or
// execute a program that the script itself names. The exit code alone may be the product's.
func mistake(code int, log string) (complaint string) {
	const misuse, notExecutable, notFound = 2, 126, 127
	for line := range strings.Lines(disk.Tail(log, 4096)) {
		text, own := strings.CutPrefix(strings.TrimSpace(line), shellName+": ")
		if own && (code == notFound || code == notExecutable || code == misuse && unparsed(text)) {
			complaint = strings.TrimPrefix(text, "-c: ")
		}
	}
	return strings.ToValidUTF8(complaint, "")
}

func unparsed(complaint string) bool {
	return strings.Contains(complaint, ": Syntax error") || strings.HasPrefix(complaint, "-c: ") && !strings.Contains(complaint, ": `")
}
