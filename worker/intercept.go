package worker

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/workflow"

	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
)

// ownPrefix tells longhaul's activities from the others of a team's worker.
const ownPrefix = "longhaul."

// overseer holds every activity of longhaul's to the policy, and logs and counts the verdicts.
type overseer struct {
	interceptor.WorkerInterceptorBase
	// host and attempts are set before the workers poll.
	host     machine.Host
	attempts attempts
	running  atomic.Int64
}

func (o *overseer) InterceptActivity(_ context.Context, next interceptor.ActivityInboundInterceptor) interceptor.ActivityInboundInterceptor {
	return &guardedActivity{interceptor.ActivityInboundInterceptorBase{Next: next}, o}
}

func (o *overseer) InterceptWorkflow(_ workflow.Context, next interceptor.WorkflowInboundInterceptor) interceptor.WorkflowInboundInterceptor {
	return &countedWorkflow{interceptor.WorkflowInboundInterceptorBase{Next: next}}
}

type guardedActivity struct {
	interceptor.ActivityInboundInterceptorBase
	overseer *overseer
}

func (g *guardedActivity) ExecuteActivity(ctx context.Context, in *interceptor.ExecuteActivityInput) (any, error) {
	if !strings.HasPrefix(activity.GetInfo(ctx).ActivityType.Name, ownPrefix) {
		return g.Next.ExecuteActivity(ctx, in)
	}
	if err := g.overseer.host.Policy.PermitInput(in.Args...); err != nil {
		return nil, err
	}
	g.overseer.running.Add(1)
	defer g.overseer.running.Add(-1)
	if info := activity.GetInfo(ctx); info.TaskQueue == g.overseer.host.Queue {
		defer g.overseer.attempts.note(info.TaskToken)()
	}
	return g.Next.ExecuteActivity(ctx, in)
}

type countedWorkflow struct {
	interceptor.WorkflowInboundInterceptorBase
}

// ExecuteWorkflow adds no command, and neither logs nor counts in a replay.
func (c *countedWorkflow) ExecuteWorkflow(ctx workflow.Context, in *interceptor.ExecuteWorkflowInput) (any, error) {
	if !slices.Contains(protocol.RunWorkflows, workflow.GetInfo(ctx).WorkflowType.Name) {
		return c.Next.ExecuteWorkflow(ctx, in)
	}
	if workflow.GetInfo(ctx).ContinuedExecutionRunID == "" {
		workflow.GetLogger(ctx).Info("The run has started.")
		workflow.GetMetricsHandler(ctx).Counter("longhaul_runs_started").Inc(1)
	}
	out, err := c.Next.ExecuteWorkflow(ctx, in)
	if !workflow.IsContinueAsNewError(err) {
		code, reason := verdict.Of(err)
		status := string(result.StatusOf(code))
		workflow.GetLogger(ctx).Info("The run has ended.", "status", status, "exit_code", code, "reason", reason)
		workflow.GetMetricsHandler(ctx).WithTags(map[string]string{"status": status}).Counter("longhaul_runs_ended").Inc(1)
	}
	return out, err
}
