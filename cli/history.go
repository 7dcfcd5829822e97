package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/longhaul-tests/longhaul/catalog"
	"github.com/longhaul-tests/longhaul/internal/analysis/compare"
	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/base/suggest"
	"github.com/longhaul-tests/longhaul/internal/base/text"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/starter"
)

type historyFlags struct {
	// size is nil for any.
	size         *string
	set, metrics []string
	limit        int
}

func (a *app) historyCommand() *cobra.Command {
	var flags historyFlags
	command := &cobra.Command{
		Use:   "history TEST|FILE",
		Short: "Show a test's perf metrics over its runs",
		Long: `Show each perf metric for a test's latest run and for the earlier runs like it. Those have
the same size and params, apart from the params that under_test lists. The brackets mark
the range in which the latest run counts as unchanged.

The command reads the stored results, and needs no server.`,
		Example:           "  longhaul history serve-soak\n  longhaul history serve-soak --size smoke --metric traffic_throughput --json",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeTests,
		RunE:              a.withBackend(func(ctx context.Context, b *backend, args []string) error { return a.history(ctx, b, args[0], flags) }),
	}
	command.Flags().Func("size", "show runs of this `size`; \"\" is the full size", func(size string) error { flags.size = &size; return nil })
	command.Flags().StringArrayVar(&flags.set, "set", nil, "end at the latest run with this param, as `name=value` (repeatable)")
	command.Flags().StringArrayVar(&flags.metrics, "metric", nil, "show only this `metric` (repeatable)")
	command.Flags().IntVar(&flags.limit, "limit", 20, "the largest `number` of runs to show")
	return withFlags(command, a.resultsFlag, a.jsonFlag)
}

func (a *app) history(ctx context.Context, b *backend, test string, flags historyFlags) error {
	params, err := pairs("--set", flags.set)
	if err != nil {
		return err
	} else if flags.limit < 1 {
		return usagef("--limit must be 1 or more")
	}
	if strings.ContainsAny(test, "./") && disk.Exists(test) && !slices.Contains(catalog.Names(), test) {
		prepared, err := starter.Prepare(starter.Test{Name: test, Params: params}, a.kinds...)
		if err != nil {
			return err
		}
		test = prepared.Name()
	}
	latest, found, err := compare.Latest(ctx, b.store, test, func(r result.Record) bool {
		return (flags.size == nil || r.Size == *flags.size) && hasParams(r, params)
	})
	if err != nil {
		return err
	} else if !found {
		return usagef("no run of %s in %s matches and has perf metrics: see `longhaul list`", test, b.results)
	}
	all, err := compare.History(ctx, b.store, latest, flags.limit)
	if err != nil {
		return err
	}
	var names []string
	shown := []compare.Series{}
	for _, series := range all {
		names = append(names, series.Name)
		if len(flags.metrics) == 0 || slices.Contains(flags.metrics, series.Name) {
			shown = append(shown, series)
		}
	}
	for _, name := range flags.metrics {
		if !slices.Contains(names, name) {
			return usagef("%s has no perf metric %s: %s", test, name, suggest.Hint(name, names))
		}
	}
	return a.print(map[string]any{"test": test, "size": latest.Size, "params": latest.Params, "metrics": shown}, func() string {
		out := strings.TrimSuffix(text.OneLine(test+", size "+latest.Size), ", size") + ": the runs like " + text.OneLine(latest.ID) + "\n"
		for _, series := range shown {
			out += "\n" + seriesText(series)
		}
		return out
	})
}

// hasParams takes a value as the result shows it, with or without its quotes or brackets.
func hasParams(record result.Record, params map[string]string) bool {
	for name, want := range params {
		encoded, _ := json.Marshal(record.Params[name]) // It has come out of JSON.
		if record.Params[name] != want && string(encoded) != want && string(encoded) != "["+want+"]" {
			return false
		}
	}
	return true
}

func seriesText(series compare.Series) string {
	title := text.OneLine(series.Name) + map[result.PerfType]string{result.Throughput: " (higher is better)", result.Latency: " (lower is better)"}[series.Type]
	var values []float64
	for _, point := range series.Points {
		values = append(values, point.Value)
	}
	band := series.Band
	if band != nil {
		how := map[bool]string{true: fmt.Sprintf("the noise of %d runs", band.Runs), false: "a fixed threshold"}[band.Measured]
		title += fmt.Sprintf(": %s; [%s, %s] by %s", series.Verdict, text.Number(band.Low), text.Number(band.High), how)
		values = append(values, band.Low, band.High)
	}
	const cells = 31
	low, high := slices.Min(values), slices.Max(values)
	cell := func(value float64) int {
		if high == low {
			return cells / 2
		}
		return int(math.Round((value - low) / (high - low) * (cells - 1)))
	}
	rows := [][]string{{"RELEASE", "RUN", "STARTED", "STATUS", "VALUE", ""}}
	for _, point := range series.Points {
		plot := slices.Repeat([]rune{'·'}, cells)
		if band != nil {
			plot[cell(band.Low)], plot[cell(band.High)] = '[', ']'
		}
		plot[cell(point.Value)] = '●'
		rows = append(rows, []string{point.Release, point.RunID, point.Time.Local().Format("2006-01-02 15:04"), string(point.Status), text.Number(point.Value), string(plot)})
	}
	return title + "\n" + table(rows)
}
