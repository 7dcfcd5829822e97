// Package cli is the longhaul command: flags in, text out.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/longhaul-tests/longhaul/internal/base/secret"
	"github.com/longhaul-tests/longhaul/internal/base/text"
	"github.com/longhaul-tests/longhaul/internal/machine/reexec"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// Main runs the command and exits. Kinds are a team's own kinds of step, which
// test files can then use beside the built-in ones.
func Main(kinds ...step.Kind) {
	a := &app{kinds: kinds, stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr}
	ctx, interrupt := context.WithCancelCause(context.Background())
	received := make(chan os.Signal, 2)
	for _, s := range []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT} {
		if s != syscall.SIGHUP || !signal.Ignored(s) { // As under nohup.
			signal.Notify(received, s)
		}
	}
	go func() {
		interrupt(signalled((<-received).(syscall.Signal)))
		os.Exit(signalled((<-received).(syscall.Signal)).exitCode())
	}()
	os.Exit(a.execute(ctx, os.Args[1:]))
}

// signalled is the cause of a context that a signal ended.
type signalled syscall.Signal

func (s signalled) Error() string { return syscall.Signal(s).String() }
func (s signalled) exitCode() int { return 128 + int(s) }

// exitWith ends a command that has said all there is to say.
type exitWith int

func (e exitWith) Error() string { return fmt.Sprintf("exit code %d", int(e)) }

// usagef is an error in the command line.
func usagef(format string, args ...any) error { return verdict.Newf(result.ExitUsage, format, args...) }

// invalidInput is an error in a file that the command was given.
func invalidInput(err error) error { return verdict.New(result.ExitInvalidInput, err.Error()) }

// app is one invocation.
type app struct {
	noReport, cancelOnTerm bool
	kinds                  []step.Kind
	stdin                  io.Reader
	stdout, stderr         io.Writer

	// The flags that several commands share.
	json      bool
	results   string
	taskQueue string
}

func (a *app) execute(ctx context.Context, args []string) int {
	secret.AddCredentials()
	root := a.rootCommand()
	accepted := false
	// Cobra checks required and conflicting flags only after this hook.
	root.PersistentPreRunE = func(command *cobra.Command, _ []string) error {
		err := cmp.Or(command.ValidateRequiredFlags(), command.ValidateFlagGroups())
		accepted = err == nil
		return err
	}
	root.SetArgs(args)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	command, err := root.ExecuteContextC(ctx)

	if code, ok := errors.AsType[exitWith](err); ok || err == nil {
		return int(code)
	}
	if cause, ok := errors.AsType[signalled](context.Cause(ctx)); ok {
		return cause.exitCode()
	}
	if !accepted {
		a.say("longhaul: %v\nSee `%s --help`.", err, command.CommandPath())
		return result.ExitUsage
	}
	code, reason := verdict.Of(err)
	if _, inStore := errors.AsType[*store.Error](err); inStore {
		code = result.ExitStore
	}
	if code != result.ExitInvalidInput { // Those start with file:line, which editors follow.
		reason = "longhaul: " + reason
	}
	a.say("%s", reason)
	return code
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "longhaul",
		Short: "Run release tests that take hours against Ray and Ray Serve",
		Long: `longhaul runs release tests that take hours against Ray and Ray Serve, as Temporal
workflows. A run goes on if you close the terminal, or if the worker or the Temporal
server restarts. Its exit code says what went wrong:

  0             the test passed
  40 to 43      the test failed: a step, a gate, its timeout, or a job that prepares it
  12-19, 30-33  the infrastructure failed, so a retry may help
  10, 11        the command line is wrong, or a file is invalid
  130           the run was cancelled
  1             the cause is unknown

By default longhaul starts its own Temporal server and workers in the background. To use
your own server, set TEMPORAL_ADDRESS or a Temporal profile, and start "longhaul worker".`,
		Example:       "  longhaul run serve-soak --size smoke\n  longhaul init serve.yaml    # write a test of your own",
		Version:       reexec.Version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, command := range commands {
			command.GroupID = title
			root.AddCommand(command)
		}
	}
	group("Runs:", a.runCommand(), a.watchCommand(), a.statusCommand(), a.listCommand(), a.logsCommand(), a.cancelCommand(), a.finishCommand(), a.retryCommand())
	group("Results:", a.reportCommand(), a.compareCommand(), a.historyCommand(), a.bisectCommand())
	group("Tools that need no server:", a.initCommand(), a.testsCommand(), a.validateCommand(), a.schemaCommand(), a.statsCommand(), a.loadCommand())
	group("Services:", a.workerCommand(), a.scheduleCommand(), a.sweepCommand(), a.uiCommand(), a.doctorCommand())
	return root
}

// withBackend gives the action of a command that needs Temporal or the store.
func (a *app) withBackend(act func(ctx context.Context, b *backend, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		b, err := a.open()
		if err != nil {
			return err
		}
		defer b.close()
		return act(cmd.Context(), b, args)
	}
}

// say writes a line of progress to standard error.
func (a *app) say(format string, args ...any) {
	_, _ = fmt.Fprintln(a.stderr, text.Printable(secret.Mask(fmt.Sprintf(format, args...)))) // The run does not depend on its terminal.
}

// print writes data to standard output: value with --json, and otherwise text.
func (a *app) print(value any, render func() string) error {
	if !a.json {
		_, err := io.WriteString(a.stdout, text.Printable(secret.Mask(render())))
		return err
	}
	encoded, err := store.Encode(value)
	if err == nil {
		_, err = a.stdout.Write(secret.MaskJSON(encoded))
	}
	return err
}
