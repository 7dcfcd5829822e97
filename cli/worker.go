package cli

import (
	"cmp"
	"context"
	"log/slog"

	"github.com/spf13/cobra"
	sdkworker "go.temporal.io/sdk/worker"

	"github.com/longhaul-tests/longhaul/internal/embedded"
	"github.com/longhaul-tests/longhaul/internal/self"
	"github.com/longhaul-tests/longhaul/internal/verdict"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/worker"
)

func (a *app) workerCommand() *cobra.Command {
	var runID string
	command := &cobra.Command{
		Use:   "worker",
		Short: "Do the work of the runs on your own Temporal server",
		Long: `Poll a task queue on the server that Temporal's settings name, until SIGTERM or Ctrl-C.
Clusters, loads and commands go on while the worker is down, and a worker with the same
LONGHAUL_HOME takes them over. Whoever can start a workflow on the queue can run
commands on this machine.`,
		Example: "  TEMPORAL_ADDRESS=temporal.internal:7233 longhaul worker",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if runID != "" {
				self.HoldLock()
			}
			b, err := a.open()
			if err != nil {
				return err
			}
			defer b.close()
			if (b.embedded == nil) != (runID == "") {
				return verdict.New(result.ExitUsage, "a worker needs TEMPORAL_ADDRESS or a Temporal profile; without them each run starts its own")
			}
			logger := slog.New(slog.NewTextHandler(a.stderr, nil))
			if err := b.connectWith(cmd.Context(), logger); err != nil {
				return err
			}
			if runID != "" {
				return a.serveRun(cmd.Context(), b, b.embedded.Worker(runID))
			}
			return a.serveQueue(cmd.Context(), b, cmp.Or(b.TaskQueue, worker.DefaultTaskQueue))
		},
	}
	command.Flags().StringVar(&runID, embedded.WorkerFlag, "", "serve this run of the embedded server")
	_ = command.Flags().MarkHidden(embedded.WorkerFlag) // The flag exists.
	a.taskQueueFlag(command)
	return command
}

// serveQueue polls until ctx ends.
func (a *app) serveQueue(ctx context.Context, b *backend, queue string) error {
	plugin, err := worker.NewPlugin(b.Client, worker.Options{Kinds: a.kinds})
	if err != nil {
		return err
	}
	stop := make(chan any)
	context.AfterFunc(ctx, func() { close(stop) })
	return temporalError(sdkworker.New(b.Client, queue, sdkworker.Options{Plugins: []sdkworker.Plugin{plugin}}).Run(stop))
}
