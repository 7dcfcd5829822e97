package step

import (
	"context"
	"encoding/json"
	"fmt"

	"go.temporal.io/sdk/workflow"
)

// Activity is a Go function that a kind's workflow function can call, for the work that
// workflow code must not do itself. A kind lists its activities by [Kind.With].
type Activity[In, Out any] struct {
	name string
	run  func(context.Context, Env, In) (Out, error)
}

// AnyActivity is an [Activity] of any input and output.
type AnyActivity interface {
	// Name is the last part of longhaul.step.KIND.NAME, under which it is registered.
	Name() string
	// Run decodes an input and calls the function.
	Run(ctx context.Context, env Env, input json.RawMessage) (any, error)
}

// NewActivity makes an activity. In and Out travel as JSON.
//
// The function runs on the run's machine, and longhaul sends its heartbeats. It must
// return soon after its context ends, and be safe to run twice: it starts over if its
// worker stops. An error that it returns is never retried; see [Failed] and [InfraError].
func NewActivity[In, Out any](name string, run func(ctx context.Context, env Env, in In) (Out, error)) Activity[In, Out] {
	return Activity[In, Out]{name, run}
}

// Name implements [AnyActivity].
func (a Activity[In, Out]) Name() string { return a.name }

// Run implements [AnyActivity].
func (a Activity[In, Out]) Run(ctx context.Context, env Env, input json.RawMessage) (any, error) {
	var in In
	if err := json.Unmarshal(input, &in); err != nil {
		return nil, fmt.Errorf("the input of the activity %s cannot be read: %w", a.name, err)
	}
	return a.run(ctx, env, in)
}

// Call runs the activity from a step's workflow function, and waits for its end.
func (a Activity[In, Out]) Call(ctx workflow.Context, h Handle, in In) (out Out, err error) {
	err = h.CallActivity(ctx, a.name, in, &out)
	return out, err
}

// NewActivityKind makes a kind whose whole work is one plain Go function, under the
// rules of [NewActivity].
func NewActivityKind[C any](name string, run func(ctx context.Context, env Env, config C) (Output, error)) Kind {
	work := NewActivity("run", run)
	return NewKind(name, work.Call).With(work)
}
