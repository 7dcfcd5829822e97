package install

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/text"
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

var hasWords = regexp.MustCompile(`[\pL\d]`)

// outputLines yields a tool's lines that have words in them, without colour
// codes. Each redraw of a progress bar is a line. It ends when reading does.
func outputLines(r io.Reader) iter.Seq[string] {
	return func(yield func(string) bool) {
		scanner := bufio.NewScanner(r)
		scanner.Split(splitOutput)
		for scanner.Scan() {
			line := strings.TrimSpace(text.StripANSI(scanner.Text()))
			if hasWords.MatchString(line) && !yield(line) {
				return
			}
		}
	}
}

// splitOutput breaks up an endless line, since a scanner that gave up would block the tool.
func splitOutput(data []byte, atEOF bool) (advance int, line []byte, err error) {
	if end := bytes.IndexAny(data, "\r\n"); end >= 0 {
		return end + 1, data[:end], nil
	}
	if len(data) > 0 && (atEOF || len(data) >= bufio.MaxScanTokenSize/2) {
		return len(data), data, nil
	}
	return 0, nil, nil
}

// failureSigns tell a line that explains a failure, from the weakest sign to the
// strongest. Tools follow the cause with hints and general verdicts, so the last
// line is often not the one.
var failureSigns = []*regexp.Regexp{
	regexp.MustCompile(`(?i)error|critical|fatal|failed`),
	regexp.MustCompile(`(?i)does not exist|nothing provides|no matching distribution|there is no version|no wheels|ensurepip is not|no space left`),
}

// failureReason keeps the last of the lines that explain a failure best.
type failureReason struct {
	line     string
	strength int
}

func (f *failureReason) consider(line string) {
	strength := 0
	for i, sign := range failureSigns {
		if sign.MatchString(line) {
			strength = i + 1
		}
	}
	if strength >= f.strength {
		f.line, f.strength = line, strength
	}
}

func (f *failureReason) String() string {
	const longest = 300
	return text.Clip(text.OneLine(strings.TrimRight(strings.TrimLeft(f.line, "└├╰│─▶× "), ".")), longest)
}
