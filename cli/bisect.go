package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/longhaul-tests/longhaul/internal/textfile"
	"github.com/longhaul-tests/longhaul/internal/verdict"
	"github.com/longhaul-tests/longhaul/internal/wire"
	"github.com/longhaul-tests/longhaul/internal/words"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/starter"
)

type bisectFlags struct {
	testFlags
	startFlags
	starter.Bisect
	valuesFile, minEffect string
}

func (a *app) bisectCommand() *cobra.Command {
	var flags bisectFlags
	command := &cobra.Command{
		Use:   "bisect TEST|FILE --param NAME --values GOOD,...,BAD",
		Short: "Find the first value of a param with which a test fails, or is slower",
		Long: `Run a test with values of a param, from a good one to a bad one, to find the first bad one.
It checks both ends first, repeats a run whose answer is within noise, skips a value that
cannot be tested, and reuses stored runs. It outlives the terminal, as a run does.

It exits 0 with a value or, if skips leave no other way, a range, and 41 if the ends do not differ.`,
		Example: `  longhaul bisect serve-soak --size smoke --param ray_version --values 2.51.0,2.52.0,2.53.0,2.54.0 --metric traffic_throughput
  git rev-list --reverse --first-parent v1^..v2 | longhaul bisect my-test.yaml --param commit --values-file -`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return a.bisect(cmd.Context(), args[0], flags) },
	}
	set := command.Flags()
	set.StringVar(&flags.Param, "param", "", "the `name` of the param to vary")
	set.StringSliceVar(&flags.Values, "values", nil, "its values in order, as a `list` with commas")
	set.StringVar(&flags.valuesFile, "values-file", "", "or a `file` with one on each line; - is standard input")
	set.StringVar(&flags.Metric, "metric", "", "follow this perf `metric` instead of the verdict")
	set.StringVar(&flags.minEffect, "min-effect", "5%", "the `share` by which the metric must be worse at the last value")
	set.BoolVar(&flags.AnyFailure, "any-failure", false, "a value is bad also if it fails elsewhere than the last one does")
	set.BoolVar(&flags.Fresh, "fresh", false, "reuse no stored run")
	set.BoolVar(&flags.TrustTags, "trust-tags", false, "reuse the stored runs of tags and branches too, since none has moved")
	set.IntVar(&flags.Confirm, "confirm", wire.DefaultConfirm, "so many runs must agree on each side of the answer")
	set.IntVar(&flags.MaxRepeats, "max-repeats", 0, fmt.Sprintf("run a value at most so often (default %d, or twice --confirm)", wire.DefaultMaxRepeats))
	set.IntVar(&flags.MaxRuns, "max-runs", wire.DefaultMaxRuns, "start at most so many runs, and then give the range")
	set.IntVar(&flags.Retries, "retries", 2, "further attempts of a run after infrastructure errors, before its value is skipped")
	_ = command.MarkFlagRequired("param") // The flag exists.
	command.MarkFlagsMutuallyExclusive("values", "values-file")
	command.MarkFlagsMutuallyExclusive("metric", "any-failure")
	command.MarkFlagsMutuallyExclusive("fresh", "trust-tags")
	flags.addTo(command)
	a.addStartFlags(command, &flags.startFlags)
	return command
}

func (a *app) bisect(ctx context.Context, name string, flags bisectFlags) error {
	test, err := flags.test(name)
	if err != nil {
		return err
	}
	var minEffect wire.Share
	if err := minEffect.UnmarshalText([]byte(flags.minEffect)); err != nil {
		return verdict.Newf(result.ExitUsage, "--min-effect: %v", err)
	}
	flags.MinEffect = (*float64)(&minEffect)
	if flags.Values, err = a.bisectValues(flags); err != nil {
		return verdict.New(result.ExitInvalidInput, err.Error())
	}
	b, err := a.open()
	if err != nil {
		return err
	}
	defer b.close()
	if err := flags.apply(&test, b); err != nil {
		return err
	}
	prepared, err := starter.PrepareBisect(test, flags.Bisect, a.kinds...)
	if err != nil {
		return err
	}
	return a.startAndWait(ctx, b, prepared, flags.startFlags)
}

// bisectValues leaves out what is empty, and in a file the comments.
func (a *app) bisectValues(flags bisectFlags) (values []string, err error) {
	given := flags.Values
	if flags.valuesFile != "" {
		var content []byte
		if flags.valuesFile == "-" {
			content, err = io.ReadAll(a.stdin)
		} else {
			content, err = os.ReadFile(flags.valuesFile)
		}
		if err == nil {
			content, err = textfile.Decode(flags.valuesFile, content)
		}
		given = strings.FieldsFunc(string(content), func(c rune) bool { return c == '\n' || c == '\r' })
	}
	for _, value := range given {
		if value = strings.TrimSpace(value); value != "" && (flags.valuesFile == "" || value[0] != '#') {
			values = append(values, value)
		}
	}
	return values, err
}

// bisectText is empty if the record has none.
func bisectText(record result.Record) string {
	b := record.Bisection
	if b == nil || len(b.Tested) == 0 {
		return ""
	}
	rows := [][]string{{b.Param, "VERDICT", "RUNS", b.Metric}}
	for _, tested := range b.Tested {
		runs := tested.Runs[len(tested.Runs)-1]
		if len(tested.Runs) > 1 {
			runs += fmt.Sprintf(" and %d more", len(tested.Runs)-1)
		}
		if tested.Reused > 0 {
			runs += fmt.Sprintf(" (%d reused)", tested.Reused)
		}
		var details []string
		for _, figure := range tested.Figures {
			details = append(details, words.Number(figure))
		}
		rows = append(rows, []string{tested.Value, tested.Verdict, runs, strings.Join(append(details, tested.Reason), " ")})
	}
	var text string
	for _, note := range b.Notes {
		text += "Note:    " + words.OneLine(note) + "\n"
	}
	if b.Answer != "" {
		text += "Answer:  " + words.OneLine(b.Answer) + "\n"
	} else if b.FirstBad != "" {
		text += words.OneLine(fmt.Sprintf("So far:  the change is after %s, and at %s or before", b.LastGood, b.FirstBad)) + "\n"
	}
	if text != "" {
		text = "\n" + text
	}
	return table(rows) + text
}
