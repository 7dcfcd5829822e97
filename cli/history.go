package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/longhaul-tests/longhaul/catalog"
	"github.com/longhaul-tests/longhaul/internal/analysis/compare"
	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/base/suggest"
	"github.com/longhaul-tests/longhaul/internal/base/text"
	"github.com/longhaul-tests/longhaul/internal/store"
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
		Use:   "history TEST|SUITE|FILE|ID",
		Short: "Show the perf metrics of a test or a suite over its runs",
		Long: `Show each perf metric for a test's latest run and for the earlier runs like it. Those have
the same size and params, apart from the params that under_test lists. The brackets mark
the range in which the latest run counts as unchanged.

For a suite, show that for each run of the latest one. With the id of a run or a suite, end
at that one instead of the latest.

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
	latest, err := b.latestOf(ctx, test, func(r result.Record) bool {
		return (flags.size == nil || r.Size == *flags.size) && hasParams(r, params)
	})
	if err != nil {
		return err
	}
	histories, err := b.historiesOf(ctx, latest, flags.limit)
	if err != nil {
		return err
	}
	if histories, err = withMetrics(test, histories, flags.metrics); err != nil {
		return err
	}
	if latest.Kind == "" {
		return a.print(histories[0], histories[0].text)
	}
	return a.print(map[string]any{"suite": latest.Test, "id": latest.ID, "runs": histories}, func() string {
		var parts []string
		for _, h := range histories {
			parts = append(parts, "===== "+text.OneLine(h.Name)+" =====\n"+h.text())
		}
		return strings.Join(parts, "\n")
	})
}

// latestOf takes a name as that of a test, or else of a suite, or else as an id.
func (b *backend) latestOf(ctx context.Context, name string, wanted func(result.Record) bool) (result.Record, error) {
	latest, found, err := compare.Latest(ctx, b.store, name, wanted)
	if err == nil && !found {
		latest, found, err = compare.LatestSuite(ctx, b.store, name, wanted)
	}
	if err != nil || found {
		return latest, err
	}
	switch latest, err = store.LoadRecord(ctx, b.store, name); {
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return latest, err
	case err != nil || !wanted(latest):
		return latest, usagef("no run of %s in %s matches and has perf metrics: see `longhaul list`", name, b.results)
	case latest.Status == result.Running:
		return latest, usagef("%s has not ended", name)
	default:
		return latest, nil
	}
}

// testHistory is that of the runs like one.
type testHistory struct {
	// Name is the one that it has in a suite.
	Name    string           `json:"name,omitempty"`
	Test    string           `json:"test"`
	Size    string           `json:"size"`
	Params  map[string]any   `json:"params"`
	Metrics []compare.Series `json:"metrics"`
	id      string
}

// historiesOf gives one for a run, or one for each run of a suite.
func (b *backend) historiesOf(ctx context.Context, last result.Record, limit int) (all []testHistory, err error) {
	if last.Kind != result.KindSuite {
		series, err := compare.History(ctx, b.store, last, limit)
		return []testHistory{{Test: last.Test, Size: last.Size, Params: last.Params, Metrics: series, id: last.ID}}, err
	}
	for _, m := range last.Runs {
		record, err := compare.MemberRecord(ctx, b.store, last, m)
		if err != nil {
			return nil, err
		}
		series, err := compare.History(ctx, b.store, record, limit)
		if err != nil {
			return nil, err
		}
		all = append(all, testHistory{m.Name, record.Test, record.Size, record.Params, series, record.ID})
	}
	return all, nil
}

// withMetrics keeps the wanted metrics, or all, and the histories that have any. In a suite, NAME/METRIC is that of one run.
func withMetrics(test string, histories []testHistory, wanted []string) (shown []testHistory, err error) {
	var names []string
	for _, h := range histories {
		h.Metrics = slices.DeleteFunc(h.Metrics, func(series compare.Series) bool {
			own := []string{series.Name}
			if h.Name != "" {
				own = append(own, h.Name+"/"+series.Name)
			}
			names = append(names, own...)
			return len(wanted) > 0 && !slices.ContainsFunc(own, func(name string) bool { return slices.Contains(wanted, name) })
		})
		if len(h.Metrics) > 0 {
			shown = append(shown, h)
		}
	}
	if len(names) == 0 {
		return nil, usagef("%s has no perf metrics", test)
	}
	for _, name := range wanted {
		if !slices.Contains(names, name) {
			return nil, usagef("%s has no perf metric %s: %s", test, name, suggest.Hint(name, slices.Compact(slices.Sorted(slices.Values(names)))))
		}
	}
	return shown, nil
}

func (h testHistory) text() string {
	out := strings.TrimSuffix(text.OneLine(h.Test+", size "+h.Size), ", size") + ": the runs like " + text.OneLine(h.id) + "\n"
	for _, series := range h.Metrics {
		out += "\n" + seriesText(series)
	}
	return out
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
	better := "lower"
	if series.Type == result.Throughput {
		better = "higher"
	}
	title := text.OneLine(series.Name) + " (" + better + " is better)"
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
