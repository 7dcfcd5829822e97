package step

import (
	"context"
	"time"
)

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
