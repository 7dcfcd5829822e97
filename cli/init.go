package cli

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/longhaul-tests/longhaul/internal/base/shell"
	"github.com/longhaul-tests/longhaul/internal/spec/scaffold"
	"github.com/longhaul-tests/longhaul/starter"
)

type initFlags struct {
	output string
	force  bool
}

func (a *app) initCommand() *cobra.Command {
	var flags initFlags
	command := &cobra.Command{
		Use:   "init FILE|URL [-- ARG...]",
		Short: "Write a test file for a Serve config, a RayService, a script or a URL",
		Long: `Write a commented test file that is ready to run. What it does depends on what you give:

  a Serve config         deploy it on a local Ray cluster, and send it load
  a RayService manifest  create it in Kubernetes, and send it load
  a Python script        run it as a job on a local Ray cluster
  a shell script         run it on this machine
  a URL                  send it load

Arguments after -- are passed to the script. The command checks the new file as "longhaul
validate" does. It replaces an existing file only with --force.`,
		Example: `  longhaul init serve.yaml
  longhaul init train.py --output nightly.yaml -- --epochs 3
  longhaul init http://127.0.0.1:8000/health`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 1 && cmd.ArgsLenAtDash() != 1 {
				return usagef("init takes one file or URL. Name the test file with --output, and put a script's arguments after --")
			}
			return a.writeTest(args[0], args[1:], flags)
		},
	}
	command.Flags().StringVarP(&flags.output, "output", "o", "", "write the test to this `file`; - is standard output (default: NAME-test.yaml in the current folder)")
	command.Flags().BoolVar(&flags.force, "force", false, "replace the test file if it exists")
	return command
}

func (a *app) writeTest(source string, args []string, flags initFlags) error {
	test, err := scaffold.New(source, args, filepath.Dir(flags.output))
	if err != nil {
		return invalidInput(err)
	}
	if flags.output == "-" {
		_, err := io.WriteString(a.stdout, test.Text)
		return err
	}
	path := cmp.Or(flags.output, test.FileName)
	if sameFile(path, source) {
		return usagef("the test would replace %s itself: choose another name with --output", source)
	}
	err = create(path, test.Text, flags.force)
	if errors.Is(err, fs.ErrExist) {
		return usagef("%s already exists: choose another name with --output, or replace it with --force", path)
	} else if err != nil {
		return usagef("cannot write the test file: %v", err)
	}

	if filepath.Ext(path) == "" && filepath.IsLocal(path) || path[0] == '-' {
		path = "./" + path // Not a built-in test's name, and not a flag.
	}
	if _, err := starter.Prepare(starter.Test{Name: path}, a.kinds...); err != nil {
		a.say("Wrote %s, but it cannot run until this is fixed:", path)
		return err
	}
	next := "longhaul run " + shell.Word(path)
	if test.HasSmoke {
		next += " --size smoke"
	}
	a.say("Wrote %s, a test of your %s. To try it:\n  %s", path, test.Kind, next)
	return nil
}

func sameFile(a, b string) bool {
	first, _ := os.Stat(a)
	second, _ := os.Stat(b)
	return os.SameFile(first, second)
}

// create gives fs.ErrExist for a file that is there, unless it may replace that.
func create(path, text string, replace bool) error {
	mode := os.O_EXCL
	if replace {
		mode = os.O_TRUNC
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|mode, 0o666)
	if err != nil {
		return err
	}
	_, err = f.WriteString(text)
	return errors.Join(err, f.Close())
}
