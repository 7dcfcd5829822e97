package cli

import (
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/longhaul-tests/longhaul/internal/base/text"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/starter"
)

type bisectFlags struct {
	starter.Bisect
	valuesFile, minEffect string
}

func (a *app) bisectCommand() *cobra.Command {
	var flags bisectFlags
	command := &cobra.Command{
		Use:   "bisect TEST|FILE --param NAME --values GOOD,...,BAD",
		Short: "Find the first value of a param that makes a test fail or slow down",
		Long: `Find the first bad value of a param, such as the first Ray version that fails a test. List
the values in order, from a good one to a bad one.

The bisect tests the first and the last value, and then halves the range. It repeats a
run whose result could be noise, skips a value that cannot be tested, and reuses stored
runs. Like a run, it goes on if you close the terminal.

It exits 0 when it has found the value, or a range if it had to skip values. It exits 41
if the first and the last value give the same result.`,
		Example: `  longhaul bisect serve-soak --size smoke --param ray_version --values 2.51.0,2.52.0,2.53.0,2.54.0 --metric traffic_throughput
  git rev-list --reverse --first-parent v1^..v2 | longhaul bisect my-test.yaml --param commit --values-file -`,
	}
	set := command.Flags()
	set.StringVar(&flags.Param, "param", "", "the `name` of the param to vary")
	set.StringSliceVar(&flags.Values, "values", nil, "the values to try, from good to bad, as a comma-separated `list`")
	set.StringVar(&flags.valuesFile, "values-file", "", "read the values from this `file`, one on each line; - is standard input")
	set.StringVar(&flags.Metric, "metric", "", "judge each value by this perf `metric` instead of by the verdict")
	set.StringVar(&flags.minEffect, "min-effect", "5%", "the metric must be worse by this `percentage` at the last value than at the first")
	set.BoolVar(&flags.AnyFailure, "any-failure", false, "count any failure as bad, not only one at the step or gate where the last value fails")
	set.BoolVar(&flags.Fresh, "fresh", false, "do not reuse stored runs")
	set.BoolVar(&flags.TrustTags, "trust-tags", false, "also reuse stored runs of tags and branches; use this only if none has moved")
	set.IntVar(&flags.Confirm, "confirm", protocol.DefaultConfirm, "the `number` of runs that must agree, for both the last good and the first bad value")
	set.IntVar(&flags.MaxRepeats, "max-repeats", 0, fmt.Sprintf("the largest `number` of runs of one value (default %d, or twice --confirm)", protocol.DefaultMaxRepeats))
	set.IntVar(&flags.MaxRuns, "max-runs", protocol.DefaultMaxRuns, "stop after this `number` of runs, and print the range that is left")
	set.IntVar(&flags.Retries, "retries", 2, "the `number` of retries after infrastructure errors, before a value is skipped")
	_ = command.MarkFlagRequired("param") // The flag exists.
	command.MarkFlagsMutuallyExclusive("values", "values-file")
	command.MarkFlagsMutuallyExclusive("metric", "any-failure")
	command.MarkFlagsMutuallyExclusive("fresh", "trust-tags")
	return a.starting(command, func(test starter.Test) (*starter.Prepared, error) { return a.prepareBisect(test, flags) })
}

func (a *app) prepareBisect(test starter.Test, flags bisectFlags) (_ *starter.Prepared, err error) {
	var minEffect protocol.Share
	if err := minEffect.UnmarshalText([]byte(flags.minEffect)); err != nil {
		return nil, usagef("--min-effect: %v", err)
	}
	flags.MinEffect = (*float64)(&minEffect)
	if flags.Values, err = a.bisectValues(flags); err != nil {
		return nil, invalidInput(err)
	}
	return starter.PrepareBisect(test, flags.Bisect, a.kinds...)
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
		given = strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text.Decode(content))), "\n")
	}
	for i, value := range given {
		value = strings.TrimSpace(value)
		if value != "" && (flags.valuesFile == "" || value[0] != '#') {
			if flags.valuesFile != "" && strings.ContainsAny(value, "\x00\ufffd") {
				return nil, verdict.Newf(result.ExitInvalidInput, "%s:%d: this is not UTF-8: save the file as UTF-8", flags.valuesFile, i+1)
			}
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
			details = append(details, text.Number(figure))
		}
		rows = append(rows, []string{tested.Value, tested.Verdict, runs, strings.Join(append(details, tested.Reason), " ")})
	}
	var out string
	for _, note := range b.Notes {
		out += "Note:    " + text.OneLine(note) + "\n"
	}
	if b.Answer != "" {
		out += "Answer:  " + text.OneLine(b.Answer) + "\n"
	} else if b.FirstBad != "" {
		out += text.OneLine(fmt.Sprintf("So far:  the change is after %s, and at %s or before", b.LastGood, b.FirstBad)) + "\n"
	}
	if out != "" {
		out = "\n" + out
	}
	return table(rows) + out
}
