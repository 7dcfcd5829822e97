package main

import (
	"context"
	"time"

	"github.com/longhaul-tests/longhaul/step"
)

var probeKind = step.NewActivityKind("dashboard_probe", probe).WithTraits(step.Traits{RunsCode: true, Series: true})

// Probe is the config of `dashboard_probe`, which fails if Ray's dashboard does while a script runs.
type Probe struct {
	During step.Shell `json:"during" step:"short"`
}

func probe(ctx context.Context, _ step.Env, c Probe) (step.Output, error) {
	host := step.HostOf(ctx)
	ended := make(chan error, 1)
	go func() { ended <- host.Run(ctx, step.Process{Args: []string{"sh", "-ec", string(c.During)}}) }()
	for {
		began := time.Now()
		var jobs []any
		err := host.Dashboard(ctx, "GET", "/api/jobs/", nil, &jobs)
		if ctx.Err() != nil {
			return step.Output{}, <-ended
		}
		host.Record(time.Since(began), err)
		if err != nil {
			return step.Output{}, step.Failed("the dashboard failed: %v", err)
		}
		select {
		case err := <-ended:
			host.Logf("the cluster has %d jobs", len(jobs))
			return step.Output{}, err
		case <-time.After(200 * time.Millisecond):
		}
	}
}
