package cli

import (
	"errors"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/longhaul-tests/longhaul/starter"
	"github.com/longhaul-tests/longhaul/step"
)

// withFlags gives a command some of the flags that several share.
func withFlags(command *cobra.Command, flags ...func(*cobra.Command)) *cobra.Command {
	for _, add := range flags {
		add(command)
	}
	return command
}

func (a *app) jsonFlag(command *cobra.Command) {
	command.Flags().BoolVar(&a.json, "json", false, "print the output as JSON")
}

func (a *app) resultsFlag(command *cobra.Command) {
	command.Flags().StringVar(&a.results, "results", "", "the `folder` or s3://bucket/prefix that holds results (default $LONGHAUL_HOME/results)")
	_ = command.MarkFlagDirname("results") // The flag exists.
}

func (a *app) taskQueueFlag(command *cobra.Command) {
	command.Flags().StringVar(&a.taskQueue, "task-queue", os.Getenv("LONGHAUL_TASK_QUEUE"),
		"the task `queue` on your own Temporal server (default $LONGHAUL_TASK_QUEUE, or longhaul)")
}

func completeFlag(command *cobra.Command, name string, choices ...string) {
	_ = command.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)) // The flag exists.
}

// testFlags describe a test. Most of them set its fields directly.
type testFlags struct {
	starter.Test
	command     *cobra.Command
	set, labels []string
}

// addTo adds the flags that choose the size, the params, the cluster and the tests of a suite.
func (f *testFlags) addTo(command *cobra.Command) {
	f.command, command.ValidArgsFunction = command, completeTests
	set := command.Flags()
	set.StringVar(&f.Size, "size", "", "use the test's size with this `name`, such as smoke")
	set.StringArrayVar(&f.set, "set", nil, "set a param, as `name=value` (repeatable)")
	set.StringVar(&f.ClusterFile, "cluster", "", "run on the cluster that this `file` describes, instead of the test's")
	set.StringVar(&f.RayAddress, "ray-address", "", "run on the Ray whose dashboard has this `URL`, instead of the test's cluster")
	set.BoolVar(&f.AllowScaling, "allow-scaling", false, "with --ray-address, let the test ask the autoscaler for more CPUs")
	set.StringSliceVar(&f.Only, "only", nil, "in a suite, run only the tests with these `names` or globs (repeatable)")
	set.StringSliceVar(&f.Teams, "team", nil, "in a suite, run only the tests of these `teams` (repeatable)")
	set.StringArrayVar(&f.Groups, "group", nil, "of Ray's release tests, run only those of this `group` (repeatable)")
	set.StringVar(&f.Frequency, "frequency", "", "of Ray's release tests, run only those of this `frequency`, such as nightly")
	set.BoolVar(&f.Unstable, "unstable", false, "of Ray's release tests, also run those that are not stable")
	set.BoolVar(&f.Runnable, "runnable", false, "of Ray's release tests, do not fail for those that need a GPU, a cloud or an image")
	set.IntVar(&f.MaxParallel, "max-parallel", 0, "in a suite, the `number` of tests to run at once (default: what the suite says)")
}

// addResultFlags adds the flags that say what becomes of a run's result.
func (a *app) addResultFlags(command *cobra.Command, f *testFlags) {
	set := command.Flags()
	set.StringArrayVar(&f.labels, "label", nil, "add `name=value` to the result (repeatable)")
	set.StringVar(&f.Webhook, "webhook-env", "", "post the verdict to a webhook, whose URL is in this environment `variable` of the worker")
	set.StringVar(&f.WebhookFormat, "webhook-format", "", "the webhook's `format`: slack or json (default: slack for Slack's own URLs)")
	completeFlag(command, "webhook-format", "slack", "json")
	withFlags(command, a.resultsFlag, a.taskQueueFlag, a.jsonFlag)
}

// test gives the test that the flags describe, with its results in a store; "" leaves that to the worker.
func (f *testFlags) test(name, results string) (test starter.Test, err error) {
	test = f.Test
	test.Name, test.Results = name, results
	if f.command.Flags().Changed("max-parallel") && f.MaxParallel < 1 {
		return test, usagef("--max-parallel must be 1 or more")
	}
	if f.WebhookFormat != "" && f.Webhook == "" {
		return test, usagef("--webhook-format needs --webhook-env")
	}
	if test.Params, err = pairs("--set", f.set); err != nil {
		return test, err
	}
	test.Labels, err = pairs("--label", f.labels)
	return test, err
}

// resultsOfNewRun is empty if a worker of the user's own server should use its own store.
func (b *backend) resultsOfNewRun() string {
	if b.chosen || b.embedded != nil {
		return b.results
	}
	return ""
}

func pairs(flag string, values []string) (map[string]string, error) {
	parsed := map[string]string{}
	for _, pair := range values {
		name, value, ok := strings.Cut(pair, "=")
		if !ok || name == "" {
			return nil, usagef("%s takes name=value, not %q", flag, pair)
		}
		parsed[name] = value
	}
	return parsed, nil
}

// durationFlag takes a duration as a test file does.
type durationFlag struct{ *step.Duration }

func (f durationFlag) Set(text string) error { return f.UnmarshalText([]byte(text)) }
func (durationFlag) Type() string            { return "duration" }

// keepFlag is --keep[=DURATION].
type keepFlag struct{ durationFlag }

func addKeepFlag(command *cobra.Command, keep *time.Duration) {
	command.Flags().Var(keepFlag{durationFlag{(*step.Duration)(keep)}}, "keep",
		"if the run does not pass, keep its cluster running for this long; write it as --keep=4h")
	command.Flags().Lookup("keep").NoOptDefVal = "1h"
}

func (f keepFlag) Set(text string) error {
	if err := f.durationFlag.Set(text); err != nil || *f.Duration != step.Forever {
		return err
	}
	return errors.New("a cluster cannot be kept forever: give a time, such as 4h")
}
