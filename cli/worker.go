package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"

	"github.com/spf13/cobra"
	sdkworker "go.temporal.io/sdk/worker"
	"k8s.io/klog/v2"

	"github.com/longhaul-tests/longhaul/internal/base/secret"
	"github.com/longhaul-tests/longhaul/internal/machine/embedded"
	"github.com/longhaul-tests/longhaul/internal/machine/reexec"
	"github.com/longhaul-tests/longhaul/internal/machine/telemetry"
	"github.com/longhaul-tests/longhaul/internal/protocol/timeout"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/worker"
)

type workerFlags struct {
	runID, listen, logFormat string
	logLevel                 slog.Level
	policy                   worker.Policy
}

func (a *app) workerCommand() *cobra.Command {
	var f workerFlags
	command := &cobra.Command{
		Use:   "worker",
		Short: "Start a worker for your own Temporal server",
		Long: `Run tests for the Temporal server that TEMPORAL_ADDRESS or a Temporal profile names, until
SIGTERM or Ctrl-C. Clusters, loads and commands go on while the worker is down. The next
worker with the same LONGHAUL_HOME takes them over.

Anyone who can start a workflow on the task queue can run commands on this machine, unless
you give --refuse-code.`,
		Example: `  TEMPORAL_ADDRESS=temporal.internal:7233 longhaul worker
  longhaul worker --listen :9090 --log-format json --refuse-code --allow-namespace ray-tests`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return a.work(cmd.Context(), f) },
	}
	flags := command.Flags()
	flags.StringVar(&f.runID, embedded.WorkerFlag, "", "serve this run of the embedded server")
	_ = flags.MarkHidden(embedded.WorkerFlag) // The flag exists.
	flags.StringVar(&f.listen, "listen", "", "serve /healthz, /readyz and /metrics on this `host:port`")
	flags.StringVar(&f.logFormat, "log-format", "text", "the `format` of the log: text or json")
	flags.TextVar(&f.logLevel, "log-level", slog.LevelInfo, "the lowest `level` that is logged: debug, info, warn or error")
	flags.BoolVar(&f.policy.RefuseCode, "refuse-code", false, "refuse command steps, local clusters, and anything else that lets a test act with this worker's permissions")
	flags.StringSliceVar(&f.policy.Variables, "allow-env", nil, "with --refuse-code, an environment `variable` that tests may still read")
	flags.StringSliceVar(&f.policy.Namespaces, "allow-namespace", nil, "a Kubernetes `namespace` that tests may use; all others are then refused")
	flags.StringArrayVar(&f.policy.Stores, "allow-store", nil, "a results `location` that runs may use; all others except --results are then refused")
	a.resultsFlag(command)
	flags.Lookup("results").Usage = "the `store` of the requests that name none: a folder or an s3:// URL (default $LONGHAUL_HOME/results)"
	return withFlags(command, a.taskQueueFlag)
}

func (f workerFlags) logger(to io.Writer) (*slog.Logger, error) {
	options := &slog.HandlerOptions{Level: f.logLevel, ReplaceAttr: maskAttr}
	switch f.logFormat {
	case "text":
		return slog.New(slog.NewTextHandler(to, options)), nil
	case "json":
		return slog.New(slog.NewJSONHandler(to, options)), nil
	default:
		return nil, usagef("--log-format must be text or json, not %q", f.logFormat)
	}
}

func maskAttr(_ []string, attr slog.Attr) slog.Attr {
	if kind := attr.Value.Kind(); kind == slog.KindString || kind == slog.KindAny {
		if text := attr.Value.String(); secret.Mask(text) != text {
			attr.Value = slog.StringValue(secret.Mask(text))
		}
	}
	return attr
}

func (a *app) work(ctx context.Context, f workerFlags) error {
	if f.runID != "" {
		reexec.HoldLock()
	}
	logger, err := f.logger(a.stderr)
	if err != nil {
		return err
	}
	if len(f.policy.Variables) > 0 && !f.policy.RefuseCode {
		return usagef("--allow-env needs --refuse-code; without that, a test can read every variable")
	}
	b, err := a.open()
	if err != nil {
		return err
	}
	defer b.close()
	if (b.embedded == nil) != (f.runID == "") {
		return usagef("a worker needs TEMPORAL_ADDRESS or a Temporal profile. Without them you need none: each run starts its own worker")
	}
	if f.runID == "" {
		return a.serveStanding(ctx, b, f, logger)
	}
	go b.embedded.Worker(f.runID).Pulse(ctx)
	if err := b.connectWith(ctx, logger); err != nil {
		return err
	}
	return a.serveRun(ctx, b, b.embedded.Worker(f.runID))
}

// serveStanding is the worker of the user's own server.
func (a *app) serveStanding(ctx context.Context, b *backend, f workerFlags, logger *slog.Logger) error {
	klog.SetSlogLogger(logger)
	if b.codec != nil {
		b.codec.workerPatience = timeout.Temporal
	}
	setReadiness := func(func(context.Context) error) {}
	if f.listen != "" {
		m, err := telemetry.Listen(f.listen, b.home)
		if err != nil {
			return verdict.Newf(result.ExitInfra, "--listen cannot be used: %v", err)
		}
		defer m.Close()
		b.options.MetricsHandler, setReadiness, f.listen = m.Metrics, m.SetReadiness, m.Address
	}
	if err := b.connectWith(ctx, logger); err != nil {
		return err
	}
	if p := f.policy; !p.RefuseCode && len(p.Namespaces)+len(p.Stores) > 0 {
		logger.Warn("Without --refuse-code, a test can get round --allow-namespace and --allow-store.")
	}
	queue := cmp.Or(b.TaskQueue, worker.DefaultTaskQueue)
	stopping := context.AfterFunc(ctx, func() { logger.Info("The worker is stopping; its runs stay open.") })
	defer stopping()
	return b.pollQueue(ctx, queue, worker.Options{Kinds: a.kinds, Results: b.results, Policy: f.policy, Logger: logger}, func() {
		setReadiness(func(probe context.Context) error {
			if ctx.Err() != nil {
				return errors.New("the worker is stopping")
			}
			// Temporal Cloud refuses its health check to a namespace's API key.
			if _, err := b.pollers(probe, queue); err != nil {
				return fmt.Errorf("no answer from Temporal: %w", err)
			}
			return nil
		})
		logger.Info("The worker is ready.", "version", reexec.Version(), "task_queue", queue, "results", b.results, "listen", f.listen,
			"refuse_code", f.policy.RefuseCode, "namespaces", f.policy.Namespaces, "stores", f.policy.Stores)
	})
}

// pollQueue calls started once it polls, and returns when ctx has ended and the worker has stopped.
func (b *backend) pollQueue(ctx context.Context, queue string, options worker.Options, started func()) error {
	plugin, err := worker.NewPlugin(b.Client, options)
	if _, reason := verdict.Of(err); err != nil {
		return usagef("%s", reason)
	}
	// Left to itself the SDK hashes the whole binary, which is most of a worker's start.
	sdkworker.SetBinaryChecksum(reexec.Digest())
	polling, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	w := sdkworker.New(b.Client, queue, sdkworker.Options{Plugins: []sdkworker.Plugin{plugin}, OnFatalError: fail})
	if err := w.Start(); err != nil {
		return temporalError(err)
	}
	defer w.Stop()
	started()
	<-polling.Done()
	if ctx.Err() != nil {
		return nil
	}
	return temporalError(context.Cause(polling))
}
