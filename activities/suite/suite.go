// Package suite has the activities of the workflows that run tests as their children.
package suite

import (
	"context"

	"go.temporal.io/sdk/activity"

	"github.com/longhaul-tests/longhaul/catalog"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/runinfo"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// Register adds the activities to the worker of the shared queue. Both only read.
func Register(shared, _ machine.Registry, h machine.Host, kinds *step.Registry) {
	machine.Register(shared, protocol.PlanSuite, machine.WithBlobs(h, func(_ context.Context, req protocol.Request) (protocol.SuitePlan, error) {
		suite, err := catalog.ResolveSuite(req, kinds)
		// A test that the worker would refuse must not show only after hours of the others.
		for i := 0; i < len(suite.Members) && err == nil; i++ {
			if plan, invalid := catalog.Resolve(suite.RequestOf(suite.Members[i]), kinds); invalid == nil {
				err = h.Policy.PermitInput(plan)
			}
		}
		return suite, err
	}))
	machine.Register(shared, protocol.ReadRecord, readRecord)
}

func readRecord(ctx context.Context, in protocol.Execution) (result.Record, error) {
	run, err := runinfo.DescribeExecution(ctx, activity.GetClient(ctx), in)
	if run.Abandoned {
		run.Record.ExitCode = nil // The caller has the workflow's error, which says more.
	}
	return run.Record, err
}
