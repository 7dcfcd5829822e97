package child

import (
	"cmp"

	"go.temporal.io/sdk/workflow"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
	"github.com/longhaul-tests/longhaul/workflows"
)

// Cluster is one that stays up between steps. It is one run, with one monitor and one verdict.
// It is removed by [Cluster.Close], by a cancel of the context that opened it, and when
// the workflow that opened it ends in any way.
type Cluster struct {
	run   started
	kinds *step.Registry
	calls int
}

// Open starts options.Cluster, and returns when it is up. Options.Source, if given, is a test
// file: its cluster, monitor and timeout apply, and its steps run first. After an error nothing is left.
func Open(ctx workflow.Context, options Options) (*Cluster, error) {
	//workflowcheck:ignore It builds a list.
	kinds, err := workflows.Kinds(options.Kinds...)
	if err != nil {
		return nil, verdict.New(result.ExitUsage, err.Error())
	}
	request := protocol.Request{Test: "cluster", Source: cmp.Or(options.Source, "{}"), Session: &protocol.Session{}}
	c := &Cluster{run: start(ctx, protocol.TestWorkflow, request, options), kinds: kinds}
	if _, err := c.awaitReply(ctx, 0); err != nil {
		return nil, err
	}
	return c, nil
}

// ID is that of the run.
func (c *Cluster) ID() string { return c.run.id }

// Step runs one step, given by its config as for [Steps], and returns when it has ended. The error
// is nil only if the step and its default gates have passed. The cluster stays up after a failure,
// but its run no longer passes. Calls from several goroutines run side by side.
//
// If the run ends first, as when the monitor finds a crash, Step waits for the cleanup and gives the run's error.
func (c *Cluster) Step(ctx workflow.Context, config any) (result.Step, error) {
	//workflowcheck:ignore It ranges over maps only to build others, which are encoded with their keys sorted.
	_, line, err := lineOf(config, c.kinds)
	if err != nil {
		return result.Step{}, err
	}
	c.calls++
	call := protocol.StepCall{Number: c.calls, Step: line}
	_ = c.run.future.SignalChildWorkflow(ctx, protocol.StepSignal, call) // It fails only if the run has ended.
	return c.awaitReply(ctx, call.Number)
}

// Close ends the steps that run forever, waits for the others, and removes the cluster. It gives
// the run's record, and an error unless that has passed. It may be called again, and after a cancel.
func (c *Cluster) Close(ctx workflow.Context) (result.Record, error) {
	steady, _ := workflow.NewDisconnectedContext(ctx)
	if !c.run.future.IsReady() {
		_ = c.run.future.SignalChildWorkflow(steady, protocol.FinishSignal, true) // It fails only if the run has ended.
	}
	return c.run.await(steady)
}

func (c *Cluster) awaitReply(ctx workflow.Context, number int) (result.Step, error) {
	if c.run.future == nil {
		return result.Step{}, c.run.err
	}
	replies := workflow.GetSignalChannel(ctx, protocol.ReplySignal(c.run.id, number))
	cancelled := workflow.Await(ctx, func() bool { return replies.Len() > 0 || c.run.future.IsReady() })
	var reply protocol.StepReply
	switch {
	case replies.ReceiveAsync(&reply) && reply.Code == result.ExitPassed:
		return reply.Step, nil
	case reply.Code != result.ExitPassed:
		return reply.Step, verdict.New(reply.Code, reply.Reason)
	case cancelled != nil && number > 0:
		return result.Step{}, cancelled
	}
	_, err := c.run.await(ctx)
	return result.Step{}, cmp.Or(err, verdict.New(result.ExitUsage, "the cluster has been closed"))
}
