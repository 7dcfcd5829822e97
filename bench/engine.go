package main

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/longhaul-tests/longhaul/internal/machine/embedded"
	"github.com/longhaul-tests/longhaul/internal/machine/home"
)

const steps = 50

func emptyActivity(context.Context) error { return nil }

func bareChild(ctx workflow.Context) error {
	return workflow.ExecuteActivity(workflow.WithStartToCloseTimeout(ctx, time.Minute), emptyActivity).Get(ctx, nil)
}

// bareParent gives the time that its children took.
func bareParent(ctx workflow.Context) (time.Duration, error) {
	began := workflow.Now(ctx)
	for range steps {
		if err := workflow.ExecuteChildWorkflow(ctx, bareChild).Get(ctx, nil); err != nil {
			return 0, err
		}
	}
	return workflow.Now(ctx).Sub(began), nil
}

func (b *bench) step() []line {
	s := b.standing()
	source := "steps:\n"
	for i := range steps {
		source += fmt.Sprintf("  - {id: check%d, check: %q}\n", i, s.url)
	}
	test := b.prepare(source)
	bare := worker.New(s.runs.Client, "bare", worker.Options{})
	bare.RegisterWorkflow(bareParent)
	bare.RegisterWorkflow(bareChild)
	bare.RegisterActivity(emptyActivity)
	check(bare.Start())
	defer bare.Stop()

	perStep := func(took time.Duration) figures { return figures{"ms": took.Seconds() * 1000 / steps} }
	measured := b.alternate(func() figures {
		record := must(b.pass(s, test))
		return perStep(record.Steps[steps-1].EndedAt.Sub(record.Steps[0].StartedAt))
	}, func() figures {
		var took time.Duration
		options := client.StartWorkflowOptions{TaskQueue: "bare", WorkflowRunTimeout: timeLimit}
		run := must(s.runs.Client.ExecuteWorkflow(b.ctx, options, bareParent))
		check(run.Get(b.ctx, &took))
		return perStep(took)
	})
	return []line{comparison{
		what: "a step, of 50 `check` steps", figure: "ms", format: "%.0f ms", peerName: "a child workflow with an empty activity", ours: measured[0], peer: measured[1],
	}.atMost(1.5)}
}

func (b *bench) start() []line {
	n := b.nginx()
	test := b.testFile(fmt.Sprintf("steps:\n  - check: %s\n", n.url))
	ours := func() figures {
		env, dir := b.installation()
		b.atEnd(func() { awaitExit(dir) })
		return b.run(env, b.binary, "run", test).figures
	}
	ours() // The first run of a binary copies it to the cache.
	serverAlone := func(tuning func(string) []string) func() figures {
		return func() figures {
			s := b.server(tuning)
			defer s.kill()
			return figures{"seconds": time.Since(s.began).Seconds()}
		}
	}
	measured := b.alternate(ours, serverAlone(asItComes), serverAlone(embedded.Settings))
	stock := comparison{
		what: "`run` of one step, embedded, from nothing", figure: "seconds", format: "%.2f s", peerName: "the dev server's start", ours: measured[0], peer: measured[1],
	}
	tuned := stock
	tuned.what, tuned.peerName, tuned.peer = "the same, beside a server with longhaul's settings", "its start", measured[2]
	return []line{stock.atMost(3), tuned.inform()}
}

// awaitExit waits until a home's embedded server has ended, as it does by itself.
func awaitExit(dir string) {
	installation, err := embedded.Open(home.Home{Dir: dir}, nil)
	for began := time.Now(); err == nil && installation.Serving() && time.Since(began) < time.Minute; {
		time.Sleep(100 * time.Millisecond)
	}
}

func (b *bench) manyRuns() []line {
	s := b.standing()
	test := b.prepare(fmt.Sprintf("steps:\n  - check: %s\n", s.url))
	atOnce := func(runs int) func() figures {
		return func() figures {
			before := b.idleCPU(s)
			began := time.Now()
			errs := make([]error, runs)
			var wg sync.WaitGroup
			for i := range runs {
				wg.Go(func() { _, errs[i] = b.pass(s, test) })
			}
			wg.Wait()
			took, perRun := time.Since(began), 1000/float64(runs)
			check(cmp.Or(errs...))
			after := b.idleCPU(s)
			return figures{"cpu_ms": (after - before) * perRun, "ms": took.Seconds() * perRun}
		}
	}
	atOnce(1)() // The worker's start is no run's cost.
	measured := b.alternate(atOnce(200), atOnce(20))
	cost := comparison{what: "200 runs at once, all passed: CPU of worker and server per run", figure: "cpu_ms", format: "%.0f ms", peerName: "20 runs", ours: measured[0], peer: measured[1]}
	elapsed := cost
	elapsed.what, elapsed.figure = "elapsed time per run", "ms"
	return []line{cost.atMost(1.2), elapsed.atMost(1.2)}
}
