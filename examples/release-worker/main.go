// Command release-worker is a team's own Temporal worker with longhaul's plugin. Its
// workflow calls single steps and a test as children, and composes steps on one cluster.
// It starts that workflow once, on
// the server that Temporal's settings name, and exits:
//
//	go run ./examples/release-worker -url http://127.0.0.1:8000/
package main

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/envconfig"
	sdklog "go.temporal.io/sdk/log"
	sdkworker "go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/longhaul-tests/longhaul/child"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
	"github.com/longhaul-tests/longhaul/worker"
)

//go:embed canary.yaml
var canary string

// Candidate is what is about to be released.
type Candidate struct {
	URL string
	// Soak adds the built-in serve-soak at its smoke size, which starts Ray.
	Soak bool
	// Tune adds the search for a batch size, which starts Ray too.
	Tune bool
}

// Release says whether to ship a candidate.
func Release(ctx workflow.Context, c Candidate) (string, error) {
	request := step.Request{URL: step.URL(c.URL)}
	if _, err := child.Step(ctx, step.WarmUp{Request: request, Requests: 3, IgnoreErrors: true}, child.Options{}); err != nil {
		return "", err
	}
	record, err := child.Test(ctx, "canary", child.Options{Source: canary, Params: map[string]any{"url": c.URL}})
	if err == nil && c.Soak {
		record, err = child.Test(ctx, "serve-soak", child.Options{Size: "smoke"})
	}
	if record.Status == result.Failed {
		return fmt.Sprintf("hold: %s failed %d gates: %s", record.Test, failedGates(record), record.Reason), nil
	} else if err != nil {
		return "", err
	}

	load, err := child.Step(ctx, step.Load{Request: request, Connections: 2, Duration: step.Duration(time.Second)}, child.Options{})
	if err != nil {
		return "", err
	}
	decision := fmt.Sprintf("ship: %.0f requests a second", load.Metrics["throughput"])
	if !c.Tune {
		return decision, nil
	}
	batch, err := smallestBatch(ctx)
	return fmt.Sprintf("%s, with batches of %d", decision, batch), err
}

// smallestBatch deploys ever larger batches on one cluster, until the app is fast enough.
func smallestBatch(ctx workflow.Context) (batch int, err error) {
	cluster, err := child.Open(ctx, child.Options{Cluster: "local"})
	if err != nil {
		return 0, err
	}
	defer func() {
		_, verdict := cluster.Close(ctx)
		err = cmp.Or(err, verdict)
	}()
	work, seconds := step.Duration(500*time.Millisecond), step.Duration(4*time.Second)
	for _, batch := range []int{1, 16, 64} {
		if _, err := cluster.Step(ctx, step.Serve{App: "echo", Batch: batch, Sleep: &work, BatchWait: &work}); err != nil {
			return 0, err
		}
		load, err := cluster.Step(ctx, step.Load{Request: step.Request{URL: "/echo"}, Connections: batch, Duration: seconds})
		if throughput, _ := load.Metrics["throughput"].(float64); err != nil || throughput > 4 {
			return batch, err
		}
	}
	return 0, errors.New("no batch is fast enough")
}

func failedGates(record result.Record) (n int) {
	for _, gate := range record.Gates {
		if !gate.Passed {
			n++
		}
	}
	return n
}

func main() {
	var candidate Candidate
	flag.StringVar(&candidate.URL, "url", "http://127.0.0.1:8000/", "the service to test")
	flag.BoolVar(&candidate.Soak, "soak", false, "also run serve-soak at its smoke size")
	flag.BoolVar(&candidate.Tune, "tune", false, "also find a batch size on a local Ray")
	flag.Parse()
	decision, err := decide(candidate)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(decision)
}

func decide(candidate Candidate) (decision string, _ error) {
	options, err := envconfig.LoadDefaultClientOptions()
	if err != nil {
		return "", err
	}
	options.Logger = sdklog.NewStructuredLogger(slog.Default())
	c, err := client.Dial(options)
	if err != nil {
		return "", err
	}
	defer c.Close()

	plugin, err := worker.NewPlugin(c, worker.Options{})
	if err != nil {
		return "", err
	}
	w := sdkworker.New(c, "releases", sdkworker.Options{Plugins: []sdkworker.Plugin{plugin}})
	w.RegisterWorkflow(Release)
	if err := w.Start(); err != nil {
		return "", err
	}
	defer w.Stop()

	ctx := context.Background()
	run, err := c.ExecuteWorkflow(ctx, client.StartWorkflowOptions{TaskQueue: "releases"}, Release, candidate)
	if err == nil {
		err = run.Get(ctx, &decision)
	}
	return decision, err
}
