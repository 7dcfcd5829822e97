package cli

import (
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/longhaul-tests/longhaul/internal/load/toolparse"
	"github.com/longhaul-tests/longhaul/step"
)

func (a *app) statsCommand() *cobra.Command {
	var skip step.Duration
	command := &cobra.Command{
		Use:     "stats FILE",
		Short:   "Print the load metrics of a Locust history, or of wrk's or hey's output",
		Long:    "Read Locust's _stats_history.csv, or the reports of wrk, wrk2 and hey, and print the\nload metrics. Give - as FILE to read standard input. The format is recognised from the\ncontent. With --json the output is one object, or a list if the file has several reports.",
		Example: "  longhaul stats run_stats_history.csv --skip 5m\n  wrk --latency -d 10s http://127.0.0.1:8000/ | longhaul stats - --json",
		Args:    cobra.ExactArgs(1),
		RunE:    func(_ *cobra.Command, args []string) error { return a.stats(args[0], skip) },
	}
	command.Flags().Var(durationFlag{&skip}, "skip", "leave out this `duration` at the start of a Locust history")
	return withFlags(command, a.jsonFlag)
}

func (a *app) stats(name string, skip step.Duration) error {
	var input io.Reader
	if name == "-" {
		name, input = "standard input", a.stdin
	} else {
		f, err := os.Open(name)
		if err != nil {
			return invalidInput(err)
		}
		defer func() { _ = f.Close() }()
		input = f
	}
	reports, err := toolparse.ReadAfter(name, input, skip.Std())
	if err != nil {
		return invalidInput(err)
	}

	var all []map[string]float64
	var tables []string
	for i, parsed := range reports {
		metrics := parsed.Metrics()
		var title string
		if len(reports) > 1 {
			title = fmt.Sprintf("report %d of %d, from %s\n", i+1, len(reports), parsed.Tool)
		}
		all, tables = append(all, metrics), append(tables, title+metricsTable(metrics))
	}
	text := func() string { return strings.Join(tables, "\n") }
	if len(all) == 1 {
		return a.print(all[0], text)
	}
	return a.print(all, text)
}
