package cli

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/longhaul-tests/longhaul/internal/base/text"
	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/starter"
)

func (a *app) listCommand() *cobra.Command {
	var limit int
	command := &cobra.Command{
		Use:     "list",
		Short:   "List open and recent runs",
		Long:    "List the runs that are still going, and then the latest runs that have ended. They come\nfrom Temporal and from the stored results.",
		Example: "  longhaul list\n  longhaul list --limit 500 --json",
		Args:    cobra.NoArgs,
		RunE:    a.withBackend(func(ctx context.Context, b *backend, _ []string) error { return a.list(ctx, b, limit) }),
	}
	command.Flags().IntVar(&limit, "limit", 50, "the largest `number` of runs to list")
	return withFlags(command, a.resultsFlag, a.jsonFlag)
}

func (a *app) list(ctx context.Context, b *backend, limit int) error {
	if limit < 1 {
		return usagef("--limit must be 1 or more")
	}
	runs := map[string]starter.Status{}
	stored, err := store.Records(ctx, b.store)
	if err != nil {
		a.say("longhaul: some results are left out: %v", err)
	}
	for _, record := range stored {
		runs[record.ID] = starter.Status{Record: record}
	}
	held, err := b.heldRuns(ctx, limit)
	if err != nil {
		return err
	}
	for _, status := range held {
		// Temporal's listing lags a little behind the run.
		if known, ok := runs[status.Record.ID]; !ok || cmp.Or(known.Record.Attempt-status.Record.Attempt, known.Record.Revision-status.Record.Revision) <= 0 {
			runs[status.Record.ID] = status
		}
	}

	closed := func(s starter.Status) int { return map[bool]int{true: 0, false: 1}[s.Record.ExitCode == nil] }
	sorted := slices.SortedFunc(maps.Values(runs), func(x, y starter.Status) int {
		return cmp.Or(closed(x)-closed(y), y.Record.StartedAt.Compare(x.Record.StartedAt), cmp.Compare(x.Record.ID, y.Record.ID))
	})
	records := []result.Record{}
	rows := [][]string{{"ID", "TEST", "STATUS", "STARTED", "TOOK", "DETAIL"}}
	for _, status := range sorted[:min(len(sorted), limit)] {
		r := status.Record
		end, detail := r.EndedAt, r.Reason
		if r.ExitCode == nil {
			end, detail = time.Now(), status.Progress
		}
		records = append(records, r)
		rows = append(rows, []string{r.ID, r.Test, string(r.Status), r.StartedAt.Local().Format("2006-01-02 15:04"), text.Duration(end.Sub(r.StartedAt)), detail})
	}
	return a.print(records, func() string { return table(rows) })
}

// heldRuns lists the runs in Temporal, and brings back the embedded workers.
func (b *backend) heldRuns(ctx context.Context, limit int) ([]starter.Status, error) {
	if b.embedded != nil {
		if !b.embedded.Used() {
			return nil, nil
		}
		for _, worker := range b.embedded.Workers() {
			if err := worker.Ensure(); err != nil {
				return nil, err
			}
		}
	}
	if err := b.connect(ctx); err != nil {
		return nil, err
	}
	runs, err := b.List(ctx, limit)
	for _, status := range runs {
		if status.Open && err == nil {
			err = b.adopt(ctx, status)
		}
	}
	return runs, temporalError(err)
}

// completeRuns offers the ids in the store, since completion must start no server.
func (a *app) completeRuns(cmd *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
	var ids []string
	if b, err := a.open(); err == nil && len(args) == 0 {
		records, _ := store.Records(cmd.Context(), b.store)
		for _, record := range records {
			ids = append(ids, cobra.CompletionWithDesc(record.ID, string(record.Status)))
		}
	}
	return ids, cobra.ShellCompDirectiveNoFileComp
}
