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

func (b *bench) step() ([]line, error) {
	s, err := b.standing()
	if err != nil {
		return nil, err
	}
	source := "steps:\n"
	for i := range steps {
		source += fmt.Sprintf("  - {id: check%d, check: %q}\n", i, s.url)
	}
	test, err := b.prepare(source)
	if err != nil {
		return nil, err
	}
	bare := worker.New(s.runs.Client, "bare", worker.Options{})
	bare.RegisterWorkflow(bareParent)
	bare.RegisterWorkflow(bareChild)
	bare.RegisterActivity(emptyActivity)
	if err := bare.Start(); err != nil {
		return nil, err
	}
	defer bare.Stop()

	perStep := func(took time.Duration) figures { return figures{"ms": took.Seconds() * 1000 / steps} }
	measured, err := b.alternate(func() (figures, error) {
		record, err := b.pass(s, test)
		if err != nil {
			return nil, err
		}
		return perStep(record.Steps[steps-1].EndedAt.Sub(record.Steps[0].StartedAt)), nil
	}, func() (figures, error) {
		var took time.Duration
		run, err := s.runs.Client.ExecuteWorkflow(b.ctx, client.StartWorkflowOptions{TaskQueue: "bare", WorkflowRunTimeout: timeLimit}, bareParent)
		if err == nil {
			err = run.Get(b.ctx, &took)
		}
		return perStep(took), err
	})
	if err != nil {
		return nil, err
	}
	return []line{comparison{
		what: "a step, of 50 `check` steps", figure: "ms", format: "%.0f ms", peerName: "a child workflow with an empty activity", ours: measured[0], peer: measured[1],
	}.atMost(1.5)}, nil
}

func (b *bench) start() ([]line, error) {
	n, err := b.nginx()
	if err != nil {
		return nil, err
	}
	test, err := b.testFile(fmt.Sprintf("steps:\n  - check: %s\n", n.url))
	if err != nil {
		return nil, err
	}
	ours := func() (figures, error) {
		env, dir, err := b.installation()
		if err != nil {
			return nil, err
		}
		b.atEnd(func() { awaitExit(dir) })
		f, err := b.run(env, b.binary, "run", test)
		return f.figures, err
	}
	// The first run of a binary copies it to the cache.
	if _, err := ours(); err != nil {
		return nil, err
	}
	serverAlone := func(tuning func(string) []string) func() (figures, error) {
		return func() (figures, error) {
			s, err := b.server(tuning)
			if err != nil {
				return nil, err
			}
			defer s.kill()
			return figures{"seconds": time.Since(s.began).Seconds()}, nil
		}
	}
	measured, err := b.alternate(ours, serverAlone(asItComes), serverAlone(embedded.Settings))
	if err != nil {
		return nil, err
	}
	stock := comparison{
		what: "`run` of one step, embedded, from nothing", figure: "seconds", format: "%.2f s", peerName: "the dev server's start", ours: measured[0], peer: measured[1],
	}
	tuned := stock
	tuned.what, tuned.peerName, tuned.peer = "the same, beside a server with longhaul's settings", "its start", measured[2]
	return []line{stock.atMost(3), tuned.inform()}, nil
}

// awaitExit waits until a home's embedded server has ended, as it does by itself.
func awaitExit(dir string) {
	installation, err := embedded.Open(home.Home{Dir: dir}, nil)
	for began := time.Now(); err == nil && installation.Serving() && time.Since(began) < time.Minute; {
		time.Sleep(100 * time.Millisecond)
	}
}

func (b *bench) manyRuns() ([]line, error) {
	s, err := b.standing()
	if err != nil {
		return nil, err
	}
	test, err := b.prepare(fmt.Sprintf("steps:\n  - check: %s\n", s.url))
	if err != nil {
		return nil, err
	}
	atOnce := func(runs int) func() (figures, error) {
		return func() (figures, error) {
			before, err := b.idleCPU(s)
			if err != nil {
				return nil, err
			}
			began := time.Now()
			errs := make([]error, runs)
			var wg sync.WaitGroup
			for i := range runs {
				wg.Go(func() { _, errs[i] = b.pass(s, test) })
			}
			wg.Wait()
			took, perRun := time.Since(began), 1000/float64(runs)
			after, err := b.idleCPU(s)
			return figures{"cpu_ms": (after - before) * perRun, "ms": took.Seconds() * perRun}, cmp.Or(append(errs, err)...)
		}
	}
	if _, err := atOnce(1)(); err != nil { // The worker's start is no run's cost.
		return nil, err
	}
	measured, err := b.alternate(atOnce(200), atOnce(20))
	if err != nil {
		return nil, err
	}
	cost := comparison{what: "200 runs at once, all passed: CPU of worker and server per run", figure: "cpu_ms", format: "%.0f ms", peerName: "20 runs", ours: measured[0], peer: measured[1]}
	elapsed := cost
	elapsed.what, elapsed.figure = "elapsed time per run", "ms"
	return []line{cost.atMost(1.2), elapsed.atMost(1.2)}, nil
}
