package install

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"
)

const (
	// stopGrace is how long a command gets to end after SIGTERM, and then to close its output.
	stopGrace = 3 * time.Second
	// askLimit bounds a question to a program, such as its version.
	askLimit = 30 * time.Second
)

// command is a program that runs in a process group of its own, which ends with it.
type command struct {
	path    string
	args    []string
	env     []string // nil means this process's
	dir     string
	inherit []*os.File
	onLine  func(string) // gets standard output and error, on the goroutine that calls run
}

// run waits for the command. If it fails, the error is the line of its output that says why.
func (c command) run(ctx context.Context) error {
	output, input, err := os.Pipe()
	if err != nil {
		return err
	}
	defer func() { _ = output.Close() }()

	cmd := exec.CommandContext(ctx, c.path, c.args...)
	cmd.Env, cmd.Dir, cmd.ExtraFiles = c.env, c.dir, c.inherit
	cmd.Stdout, cmd.Stderr = input, input
	// A new session is a new group with no terminal, so a password prompt fails rather than hangs.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
	cmd.WaitDelay = stopGrace
	err = cmd.Start()
	_ = input.Close()
	if err != nil {
		return err
	}

	exited := make(chan error, 1)
	go func() {
		err := cmd.Wait()
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		_ = output.SetReadDeadline(time.Now().Add(stopGrace)) // A daemon may have kept the pipe.
		exited <- err
	}()
	var why failureReason
	for line := range outputLines(output) {
		why.consider(line)
		c.onLine(line)
	}

	var exit *exec.ExitError
	switch err := <-exited; {
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.As(err, &exit) && exit.Exited() && why.line != "":
		return errors.New(why.String())
	default:
		return err
	}
}

// ask runs a command that answers quickly, and returns its output even if it fails.
func ask(ctx context.Context, env []string, path string, args ...string) (string, error) {
	const maxAnswerBytes = 64 << 10
	limited, cancel := context.WithTimeout(ctx, askLimit)
	defer cancel()
	var answer strings.Builder
	err := command{path: path, args: args, env: env, onLine: func(line string) {
		if answer.Len() < maxAnswerBytes {
			answer.WriteString(line + "\n")
		}
	}}.run(limited)
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		err = fmt.Errorf("it gave no answer in %s", askLimit)
	}
	return answer.String(), err
}
