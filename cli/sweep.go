package cli

import (
	"cmp"
	"context"
	"time"

	"github.com/spf13/cobra"
	"go.temporal.io/sdk/client"

	"github.com/longhaul-tests/longhaul/internal/base/text"
	"github.com/longhaul-tests/longhaul/internal/cluster/sweep"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/workflows"
)

func (a *app) sweepCommand() *cobra.Command {
	var request protocol.SweepRequest
	command := &cobra.Command{
		Use:   "sweep [ID]",
		Short: "Remove what ended runs have left behind",
		Long: `Remove the processes, clusters and Kubernetes objects of runs that were terminated or
whose cleanup failed, and mark their results as ended. By default the sweep leaves alone
runs that are still going, and the runs of other installations.

With an ID, sweep only that run, and also remove a cluster that --keep left running. The
command exits 12 if it could not remove something.`,
		Example:           "  longhaul sweep --dry-run\n  longhaul sweep nightly-412\n  longhaul sweep --expired --namespace release-tests",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: a.completeRuns,
		RunE: a.withBackend(func(ctx context.Context, b *backend, args []string) error {
			if len(args) == 1 {
				request.Run = args[0]
			}
			return a.sweep(ctx, b, request)
		}),
	}
	command.Flags().BoolVar(&request.DryRun, "dry-run", false, "only list what would be removed")
	command.Flags().BoolVar(&request.Expired, "expired", false, "also remove what is past its expiry time, even if another installation made it")
	command.Flags().StringVar(&request.Context, "context", "", "also look in this `context` of the kubeconfig")
	command.Flags().StringArrayVar(&request.Namespaces, "namespace", nil, "also look in this Kubernetes `namespace` (repeatable)")
	return withFlags(command, a.resultsFlag, a.taskQueueFlag, a.jsonFlag)
}

func (a *app) sweep(ctx context.Context, b *backend, request protocol.SweepRequest) (err error) {
	if request.Run != "" {
		if _, err := b.mustFind(ctx, request.Run); err != nil {
			return err
		}
	}
	if err := b.connect(ctx); err != nil {
		return err
	}
	if b.chosen {
		request.Results = b.results
	}
	kinds, err := workflows.Kinds(a.kinds...) // A team's own faults are reverted too.
	if err != nil {
		return err
	}
	var swept protocol.Swept
	if b.embedded != nil {
		swept, err = sweep.Sweeper{Host: machine.Host{Home: b.home, Policy: machine.Policy{Kinds: kinds}}, Client: b.Client}.Sweep(ctx, request)
	} else {
		swept, err = a.sweepOnWorkers(ctx, b, request)
	}
	if err != nil {
		return err
	}
	swept.Machines = nil
	if err := a.print(swept, func() string { return sweptText(swept, request.DryRun) }); err != nil || len(swept.Problems) == 0 {
		return err
	}
	return exitWith(result.ExitInfra)
}

func (a *app) sweepOnWorkers(ctx context.Context, b *backend, request protocol.SweepRequest) (swept protocol.Swept, err error) {
	queue := cmp.Or(b.TaskQueue, protocol.DefaultTaskQueue)
	run, err := b.Client.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
		ID: newID("sweep"), TaskQueue: queue, WorkflowExecutionTimeout: 24 * time.Hour, StaticSummary: "Remove what closed runs have left",
	}, protocol.SweepWorkflow, request)
	if err != nil {
		return swept, temporalError(err)
	}
	if count, err := b.pollers(ctx, queue); err == nil && count == 0 {
		a.say("No worker is polling %s: start `longhaul worker`.", queue)
	}
	err = run.Get(ctx, &swept)
	if verdict.Detail(err, &swept) {
		return swept, nil
	}
	return swept, temporalError(err)
}

func sweptText(swept protocol.Swept, dryRun bool) string {
	var rows [][]string
	for _, item := range swept.Items {
		verbs := map[bool]string{false: "removed", true: "would remove"}
		if item.Kind == "result" {
			verbs = map[bool]string{false: "ended", true: "would end"}
		}
		rows = append(rows, []string{verbs[dryRun], item.Run, item.Kind, item.Name})
	}
	out := table(rows)
	for _, queue := range swept.Unreached {
		out += "Not reached: no worker polls " + queue + "\n"
	}
	for _, problem := range swept.Problems {
		out += "Problem: " + text.OneLine(problem) + "\n"
	}
	return cmp.Or(out, "Nothing is left behind.\n")
}
