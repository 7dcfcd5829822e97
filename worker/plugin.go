// Package worker adds longhaul to a Temporal worker:
//
//	plugin, err := worker.NewPlugin(c, worker.Options{})
//	…
//	w := sdkworker.New(c, worker.DefaultTaskQueue, sdkworker.Options{Plugins: []sdkworker.Plugin{plugin}})
//
// Whoever can start a workflow on that queue can run commands on the worker's machine.
//
// Load generators and the keepers of processes are this same binary, started
// again. Importing the package makes any binary serve as those, before its main runs.
package worker

import (
	"context"
	"errors"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	sdkworker "go.temporal.io/sdk/worker"

	"github.com/longhaul-tests/longhaul/internal/home"
	"github.com/longhaul-tests/longhaul/internal/host"
	"github.com/longhaul-tests/longhaul/internal/self"
	"github.com/longhaul-tests/longhaul/internal/wire"
	"github.com/longhaul-tests/longhaul/step"
	"github.com/longhaul-tests/longhaul/workflows"
)

// DefaultTaskQueue is where runs are started unless told otherwise.
const DefaultTaskQueue = wire.DefaultTaskQueue

// Options configure the plugin. Folders come from LONGHAUL_HOME and LONGHAUL_CACHE.
type Options struct {
	// Kinds are kinds of step beside the built-in ones.
	Kinds []step.Kind
}

// NewPlugin returns the plugin for one worker of client c. For as long as that
// worker runs, a second one polls the queue of this machine, for the work that
// is tied to it.
func NewPlugin(c client.Client, options Options) (sdkworker.Plugin, error) {
	kinds, err := workflows.Kinds(options.Kinds...)
	if err != nil {
		return nil, err
	}
	p := &plugin{client: c, kinds: kinds}
	return temporal.NewSimplePlugin(temporal.SimplePluginOptions{
		Name:             "longhaul",
		ConfigureWorker:  p.configure,
		RunContextBefore: p.start,
		RunContextAfter:  p.stop,
	})
}

type plugin struct {
	client  client.Client
	kinds   *step.Registry
	queue   string
	machine sdkworker.Worker
}

func (p *plugin) configure(_ context.Context, options sdkworker.PluginConfigureWorkerOptions) error {
	if p.queue != "" {
		return errors.New("each worker needs a longhaul plugin of its own")
	}
	p.queue = options.TaskQueue
	return nil
}

func (p *plugin) start(_ context.Context, options temporal.SimplePluginRunContextBeforeOptions) error {
	workflows.Register(options.Registry, p.kinds)
	if options.WorkflowReplayer {
		return nil
	}
	h, err := thisMachine(p.queue)
	if err != nil {
		return err
	}

	p.machine = sdkworker.New(p.client, h.Queue, sdkworker.Options{
		DisableWorkflowWorker:        true,
		MaxHeartbeatThrottleInterval: host.HeartbeatEvery / 2,
	})
	registerActivities(options.Registry, p.machine, h, p.kinds)
	return p.machine.Start()
}

func (p *plugin) stop(context.Context, temporal.SimplePluginRunContextAfterOptions) {
	if p.machine != nil {
		p.machine.Stop()
	}
}

func thisMachine(sharedQueue string) (host.Host, error) {
	folders, err := home.Find()
	if err != nil {
		return host.Host{}, err
	}
	// The copy is made now, while the binary is sure to be there.
	if _, err := self.Pin(folders.Cache); err != nil {
		return host.Host{}, err
	}
	name, err := folders.Machine()
	return host.Host{Home: folders, Queue: sharedQueue + "@" + name}, err
}
