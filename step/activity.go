package step

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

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

// Host is what the run's machine offers to an [Activity]. Only longhaul implements it, and it
// may gain methods. It is safe for concurrent use, until the activity returns.
type Host interface {
	// Run starts a process and waits for its end. The process outlives the worker: an activity that
	// starts over finds it, or how it ended, and never starts it again. It is stopped on a cancel
	// and at the step's timeout. The error is nil for an exit with 0, and else is fit to return.
	Run(ctx context.Context, p Process) error
	// Logf adds a line to the step's log, which also has the output of its processes.
	Logf(format string, args ...any)
	// Record adds a request that has just ended to the step's series. It failed unless err is nil.
	// The kind needs the trait Series. The series gives no metric, and so no verdict.
	Record(latency time.Duration, err error)
	// Dashboard calls the REST API of the cluster's dashboard, as in "GET", "/api/version". Body
	// and reply are JSON, and either may be nil.
	Dashboard(ctx context.Context, method, path string, body, reply any) error
	// DashboardToken is empty for a cluster that needs none.
	DashboardToken() (string, error)
}

// Process is a program for [Host.Run]. It sees the same variables as the script of a [Command],
// except for the file of metrics.
type Process struct {
	// Name tells it from the step's other processes: letters, digits, _ and -. Default: "process".
	Name string
	Args []string
	// Env has more variables, as NAME=value.
	Env []string
	// Dir defaults to that of a [Command].
	Dir string
}

type hostKey struct{}

// HostOf gives the host of the activity that got ctx, or nil outside one.
func HostOf(ctx context.Context) Host {
	host, _ := ctx.Value(hostKey{}).(Host)
	return host
}

// WithHost gives a context for an activity's function. A kind's own tests can pass a fake.
func WithHost(ctx context.Context, host Host) context.Context {
	return context.WithValue(ctx, hostKey{}, host)
}
