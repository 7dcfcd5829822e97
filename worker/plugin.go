// Package worker adds longhaul to a Temporal worker:
//
//	plugin, err := worker.NewPlugin(c, worker.Options{})
//	…
//	w := sdkworker.New(c, worker.DefaultTaskQueue, sdkworker.Options{Plugins: []sdkworker.Plugin{plugin}})
//
// Whoever can start a workflow on that queue can run commands on the worker's machine,
// unless a [Policy] refuses them.
//
// Load generators and the shims of processes are this same binary, started
// again. Importing the package makes any binary serve as those, before its main runs.
package worker

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/temporal"
	sdkworker "go.temporal.io/sdk/worker"

	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/base/secret"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/machine/home"
	"github.com/longhaul-tests/longhaul/internal/machine/reexec"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/step"
	"github.com/longhaul-tests/longhaul/workflows"
)

// DefaultTaskQueue is where runs are started unless told otherwise.
const DefaultTaskQueue = protocol.DefaultTaskQueue

// Options configure the plugin. Folders come from LONGHAUL_HOME and LONGHAUL_CACHE.
type Options struct {
	// Kinds are kinds of step beside the built-in ones.
	Kinds []step.Kind
	// Results is the store of the requests that name none: a folder or an s3:// URL.
	// It defaults to the folder results in LONGHAUL_HOME.
	Results string
	Policy  Policy
	// Logger gets what the worker does by itself: the sweep of its closed runs. It defaults to slog's.
	Logger *slog.Logger
}

// When a worker stops, the machine's activities get finishWithin to end by themselves.
// Those that watch for hours are then interrupted, and get handBackWithin to return.
const (
	finishWithin   = 2 * time.Second
	handBackWithin = 5 * time.Second
)

// NewPlugin returns the plugin for one worker of client c. For as long as that
// worker runs, a second one polls the queue of this machine, for the work that
// is tied to it, and what this machine's closed runs have left is removed.
func NewPlugin(c client.Client, options Options) (sdkworker.Plugin, error) {
	kinds, err := workflows.Kinds(options.Kinds...)
	if err != nil {
		return nil, err
	}
	if options.Results != "" {
		if options.Results, err = locate(options.Results); err != nil {
			return nil, err
		}
	}
	if options.Policy, err = options.Policy.check(); err != nil {
		return nil, err
	}
	p := &plugin{client: c, options: options, kinds: kinds}
	return temporal.NewSimplePlugin(temporal.SimplePluginOptions{
		Name:               "longhaul",
		WorkerInterceptors: []interceptor.WorkerInterceptor{&p.overseer},
		ConfigureWorker:    p.configure,
		RunContextBefore:   p.start,
		RunContextAfter:    p.stop,
	})
}

type plugin struct {
	client   client.Client
	options  Options
	kinds    *step.Registry
	overseer overseer
	queue    string
	// team has the options of the team's worker. Later plugins may still add to them.
	team    *sdkworker.Options
	machine sdkworker.Worker

	stopSweeping func()
}

func (p *plugin) configure(_ context.Context, options sdkworker.PluginConfigureWorkerOptions) error {
	if p.queue != "" {
		return errors.New("each worker needs a longhaul plugin of its own")
	}
	p.queue, p.team = options.TaskQueue, options.WorkerOptions
	return nil
}

func (p *plugin) start(_ context.Context, options temporal.SimplePluginRunContextBeforeOptions) error {
	shared := guest{options.Registry, versioningFor(p.team)}
	workflows.Register(shared, p.kinds)
	if options.WorkflowReplayer {
		return nil
	}
	secret.AddCredentials()
	h, err := thisMachine(p.queue)
	if err != nil {
		return err
	}
	h.Results = p.options.Results
	h.Policy = p.options.Policy.on(h, p.kinds)
	dir, err := h.Home.Private("attempts")
	if err != nil {
		return err
	}
	p.overseer.host, p.overseer.attempts = h, attempts{Dir: dir, Prefix: home.FolderName(h.Queue) + "@"}
	go p.overseer.attempts.handBackOrphans(p.client)

	if p.machine, err = p.machineWorker(h.Queue); err != nil {
		return err
	}
	registerActivities(shared, p.machine, h, p.kinds)
	if err := p.machine.Start(); err != nil {
		return err
	}
	p.stopSweeping = sweepOwnRuns(p.client, h, p.queue, cmp.Or(p.options.Logger, slog.Default()))
	return nil
}

// machineWorker runs its activities as the team's worker does. It is never versioned, since
// a run's processes must pass to whichever build runs on their machine next.
func (p *plugin) machineWorker(queue string) (sdkworker.Worker, error) {
	// The client's plugins add their interceptors again, so the list is set after them.
	sameInterceptors, err := temporal.NewSimplePlugin(temporal.SimplePluginOptions{
		Name: "longhaul.machine",
		ConfigureWorker: func(_ context.Context, options sdkworker.PluginConfigureWorkerOptions) error {
			options.WorkerOptions.Interceptors = p.team.Interceptors
			return nil
		},
	})
	if err != nil {
		return nil, err
	}
	return sdkworker.New(p.client, queue, sdkworker.Options{
		DisableWorkflowWorker:        true,
		MaxHeartbeatThrottleInterval: machine.HeartbeatEvery / 2,
		WorkerStopTimeout:            finishWithin,
		BackgroundActivityContext:    p.team.BackgroundActivityContext,
		Plugins:                      []sdkworker.Plugin{sameInterceptors},
	}), nil
}

func (p *plugin) stop(ctx context.Context, _ temporal.SimplePluginRunContextAfterOptions) {
	if p.stopSweeping == nil {
		return
	}
	p.stopSweeping()
	p.machine.Stop()
	ctx, cancel := context.WithTimeout(ctx, handBackWithin)
	defer cancel()
	// One that does not return in time is tried again like that of a killed worker.
	_ = poll.Until(ctx, 20*time.Millisecond, func() (bool, error) { return p.overseer.running.Load() == 0, nil })
}

func thisMachine(sharedQueue string) (machine.Host, error) {
	folders, err := home.Find()
	if err != nil {
		return machine.Host{}, err
	}
	// The copy is made now, while the binary is sure to be there.
	if _, err := reexec.Pin(folders.Cache); err != nil {
		return machine.Host{}, err
	}
	name, err := folders.Machine()
	return machine.Host{Home: folders, Queue: sharedQueue + "@" + name}, err
}
