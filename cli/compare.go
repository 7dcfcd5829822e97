package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/longhaul-tests/longhaul/internal/analysis/compare"
	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/base/text"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/result"
)

type compareFlags struct {
	baselines, minEffects, thresholds, ignore, accept []string
	last                                              int
}

func (a *app) compareCommand() *cobra.Command {
	var flags compareFlags
	command := &cobra.Command{
		Use:   "compare NEW (--baseline OLD... | --last N)",
		Short: "Show which perf metrics of a run are worse than in baseline runs",
		Long: `Compare the perf metrics of the run NEW with those of baseline runs. NEW and OLD can each
be a run's id, a result.json, a result file of Ray's release tests, or a folder of such
files. Comparing files needs no server. The id of a suite stands for its runs, which are
compared one by one; an unstable run is shown, and does not fail the command.

With five or more baseline runs, a change counts if it is larger than both their noise and
--min-effect. With fewer, it counts if it is larger than --threshold. The command exits 41
if a metric got worse or is missing.`,
		Example: `  longhaul compare nightly-412 --last 10
  longhaul compare release-2.54 --baseline release-2.53
  longhaul compare release_logs/2.9.0 --baseline release_logs/2.8.0 --threshold 'dashboard_*=50%'`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("last") == (len(flags.baselines) > 0) {
				return usagef("say what to compare with: either --baseline OLD or --last N")
			} else if len(flags.baselines) == 0 && flags.last < 1 {
				return usagef("--last must be 1 or more")
			}
			return a.compare(cmd.Context(), args[0], flags)
		},
	}
	command.Flags().StringArrayVar(&flags.baselines, "baseline", nil, "a `run`, file or folder to compare with (repeatable)")
	command.Flags().IntVar(&flags.last, "last", 0, "compare with the latest `N` passing runs of the same test, size and params")
	command.Flags().StringArrayVar(&flags.minEffects, "min-effect", nil, "the smallest change that counts, as `[metric=]percentage` (default 5%, repeatable)")
	command.Flags().StringArrayVar(&flags.thresholds, "threshold", nil, "the smallest change that counts with fewer than five baseline runs, as `[metric=]percentage` (default 15%, repeatable)")
	command.Flags().StringArrayVar(&flags.ignore, "ignore", nil, "leave out this `metric`; here and in the other flags, * in a name matches any text (repeatable)")
	command.Flags().StringArrayVar(&flags.accept, "accept", nil, "accept the change that a run made, and drop older runs from the baseline, as `[metric=]id` (repeatable)")
	return withFlags(command, a.resultsFlag, a.jsonFlag)
}

// forMetric splits "metric=value" at the last =, since a metric's name may have one.
func forMetric(text string) (metric, value string) {
	i := strings.LastIndex(text, "=")
	return text[:max(i, 0)], text[i+1:]
}

func (f compareFlags) settings() (protocol.NoRegression, error) {
	limits := map[string]protocol.Limits{}
	for i, text := range slices.Concat(f.minEffects, f.thresholds) {
		metric, value := forMetric(text)
		flag, share, set := "--min-effect", new(protocol.Share), limits[metric]
		if i < len(f.minEffects) {
			set.MinEffect = share
		} else {
			flag, set.Threshold = "--threshold", share
		}
		if err := share.UnmarshalText([]byte(value)); err != nil {
			return protocol.NoRegression{}, usagef("%s: %v", flag, err)
		}
		limits[metric] = set
	}
	settings := protocol.NoRegression{Limits: limits[""], Metrics: limits, Ignore: f.ignore}
	delete(limits, "")
	for _, text := range f.accept {
		metric, id := forMetric(text)
		accept := protocol.Accept{Run: id}
		if metric != "" {
			accept.Metrics = []string{metric}
		}
		settings.Accept = append(settings.Accept, accept)
	}
	return settings, nil
}

func (a *app) compare(ctx context.Context, name string, flags compareFlags) error {
	settings, err := flags.settings()
	if err != nil {
		return err
	}
	names := append([]string{name}, flags.baselines...)
	var b *backend
	var finder compare.Finder
	if flags.last > 0 || len(settings.Accept) > 0 || slices.ContainsFunc(names, func(name string) bool { return !disk.Exists(name) }) {
		if b, err = a.open(); err != nil {
			return err
		}
		defer b.close()
		finder.Store = b.store
	}
	sources := make([]compare.Source, len(names))
	for i, name := range names {
		if sources[i], err = sourceOf(ctx, b, name); err != nil {
			return err
		}
	}
	pairs, err := finder.Pairs(sources[0], sources[1:])
	if err != nil {
		return usagef("%v", err)
	}
	for i := range pairs {
		pair := &pairs[i]
		if flags.last > 0 && pair.New.Test == "" {
			return usagef("%s names no test, so --last cannot find earlier runs: use --baseline", pair.New.Name)
		} else if flags.last > 0 {
			err = finder.Last(ctx, pair, flags.last)
		}
		if err == nil {
			err = finder.Accepted(ctx, pair, settings.Accept)
		}
		if err != nil {
			return err
		}
	}

	c := compare.Compare(settings, pairs...)
	c.Notes = append(finder.Notes, c.Notes...)
	if len(c.Metrics) == 0 && !compare.OnlyMonitored(pairs...) {
		return verdict.Newf(result.ExitInvalidInput, "%s: there are no perf metrics to compare", name)
	}
	failed := compare.Failure(compare.Blocking(c, pairs)) != ""
	err = a.print(c, func() string { return comparisonTable(c) + "\n" + comparisonVerdict(c, failed) })
	if err != nil || !failed {
		return err
	}
	return exitWith(result.ExitGateFailed)
}

// sourceOf takes a name as a path if one exists, and otherwise as a run's id.
func sourceOf(ctx context.Context, b *backend, name string) (compare.Source, error) {
	if !disk.Exists(name) {
		record, err := store.LoadRecord(ctx, b.store, name)
		if err == nil && record.ExitCode != nil {
			return compare.StoredSource(ctx, b.store, record)
		}
		// A mistyped path deserves no server, and no word about runs.
		if err == nil || !strings.HasSuffix(strings.ToLower(name), ".json") {
			status, err := b.mustFind(ctx, name)
			if err != nil || status.Record.Kind != result.KindSuite {
				return compare.SourceOf(status.Record), err
			}
			s, err := b.storeOf(ctx, status)
			if err != nil {
				return compare.Source{}, err
			}
			return compare.StoredSource(ctx, s, status.Record)
		}
	}
	source, err := compare.ReadSource(name)
	if err != nil {
		return source, invalidInput(err)
	}
	return source, nil
}

// comparisonText is empty if the record has none.
func comparisonText(record result.Record) string {
	if record.Comparison == nil || len(record.Comparison.Metrics) == 0 {
		return ""
	}
	return "\n" + comparisonTable(*record.Comparison)
}

func comparisonTable(c result.Comparison) string {
	rows := [][]string{{"METRIC", "BASELINE", "VALUE", "CHANGE", "NOISE", "ALLOWED", "VERDICT"}}
	for _, m := range c.Metrics {
		allowed := "-"
		if m.Type == result.Throughput && m.Low != nil {
			allowed = ">= " + text.Number(*m.Low)
		} else if m.High != nil {
			allowed = "<= " + text.Number(*m.High)
		}
		outcome := string(m.Verdict)
		if m.Note != "" {
			outcome += " (" + m.Note + ")"
		}
		rows = append(rows, []string{m.Name, optional(m.Baseline), optional(m.Value), percent("%+.1f%%", m.Change), percent("%.1f%%", m.Noise), allowed, outcome})
	}
	out := table(rows) + "\n"
	const most = 10
	// Each of several tests has results of its own, so a run is several of those.
	depth := 0
	for _, m := range c.Metrics {
		depth = max(depth, m.Runs)
	}
	switch runs := c.BaselineRuns; {
	case len(runs) == 0:
		out += "Baseline: " + compare.NotCompared + "\n"
	case len(runs) > most && depth < len(runs):
		out += fmt.Sprintf("Baseline: up to %d runs for each metric, in %d results from %s to %s\n",
			depth, len(runs), text.OneLine(runs[0]), text.OneLine(runs[len(runs)-1]))
	case len(runs) > most:
		out += fmt.Sprintf("Baseline: %d runs, from %s to %s\n", len(runs), text.OneLine(runs[0]), text.OneLine(runs[len(runs)-1]))
	default:
		out += "Baseline: " + text.OneLine(strings.Join(runs, ", ")) + "\n"
	}
	for _, note := range c.Notes {
		out += "Note:     " + text.OneLine(note) + "\n"
	}
	return out
}

func comparisonVerdict(c result.Comparison, failed bool) string {
	counts := map[result.Change]int{}
	for _, m := range c.Metrics {
		counts[m.Verdict]++
	}
	var parts []string
	for _, change := range []result.Change{result.Regressed, result.MetricMissing, result.Improved, result.Unchanged, result.MetricNew} {
		if counts[change] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[change], change))
		}
	}
	outcome := "PASSED"
	if failed {
		outcome = "FAILED"
	} else if len(c.BaselineRuns) == 0 {
		outcome = "NOT COMPARED"
	}
	return strings.TrimSuffix(outcome+": "+strings.Join(parts, ", "), ": ") + "\n"
}

func optional(value *float64) string {
	if value == nil {
		return "-"
	}
	return text.Number(*value)
}

func percent(format string, share *float64) string {
	if share == nil {
		return "-"
	}
	return fmt.Sprintf(format, 100**share)
}
