// Package cluster says what a kind of Ray cluster has to do, and has the work that is the
// same for every kind: watching it, deploying on it and growing it.
//
// Each kind is a package below this one, and package kinds lists them.
package cluster

import (
	"context"
	"errors"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/ray/rayjob"
	"github.com/longhaul-tests/longhaul/step"
)

// Cluster is one run's. It keeps all its state in the run's workspace or in the cluster
// itself, so any worker of the machine can open it again, and every method may be called twice.
//
// A kind may also be a [Deployer], a [Scaler], an [Expirer] and a [Keeper].
type Cluster interface {
	// Start returns when every node is up. A second call finds what the first one started.
	Start(context.Context, Spec) (Endpoints, error)
	// Dashboard says how the dashboard is reached after Start, also from a detached process.
	Dashboard() rayjob.Access
	// Health gives a verdict if the cluster has died, and may give ErrNotStarted before Start.
	// Any other error says that it cannot tell at the moment.
	Health(context.Context) error
	// SaveLogs stores what the cluster's logs have gained.
	SaveLogs(context.Context) error
	// Destroy saves the last logs and removes all that the run has made, even after half a Start
	// or none. It says whether the cluster had died before, and what it could not remove. It is
	// the one way out: for the end of a run, for a sweep and for the expiry of a kept cluster.
	Destroy(context.Context) (protocol.ClusterEnd, error)
}

// ErrNotStarted is the Health of a cluster that has not come up, or whose workspace is gone.
var ErrNotStarted = errors.New("the cluster has not been started")

// Spec is what to start.
type Spec struct {
	protocol.Cluster
	// Apps are those of the test's serve steps. Only KubeRay gets them: its pods mount their code.
	Apps []step.Serve
}

// Endpoints are the ways into a cluster that is up.
type Endpoints struct {
	protocol.ClusterInfo
	// Env has the variables that a command needs, beside the addresses of the dashboard and of Serve.
	Env []string
}

// Expirer is a cluster that would outlive the run's machine, and so carries an expiry for other machines' sweeps.
type Expirer interface {
	// Extend moves the expiry. It says whether there is anything to expire yet.
	Extend(ctx context.Context, until time.Time) (bool, error)
}

// Keeper is a cluster that needs more than Inspect before --keep leaves it running.
type Keeper interface {
	// Keep does as Inspect, and ends whatever still sends load.
	Keep(context.Context) (protocol.ClusterEnd, error)
}

// Start starts a cluster, and writes down the variables with which the run's commands reach it.
func Start(ctx context.Context, c Cluster, w machine.Workspace, spec Spec) (protocol.ClusterInfo, error) {
	e, err := c.Start(ctx, spec)
	if err != nil {
		return e.ClusterInfo, err
	}
	e.Env = append(e.Env, "RAY_API_SERVER_ADDRESS="+e.DashboardURL, "LONGHAUL_SERVE_URL="+e.ServeURL)
	return e.ClusterInfo, disk.WriteJSON(w.ClusterEnv(), e.Env)
}

// LogsNotSaved starts the note on a last save that failed.
const LogsNotSaved = "the last logs were not saved"

// Inspect says whether a cluster has died, and saves its logs so far.
func Inspect(ctx context.Context, c Cluster) (end protocol.ClusterEnd) {
	if err := c.Health(ctx); verdict.Has(err) {
		end.Code, end.Reason = verdict.Of(err)
	}
	end.Note(LogsNotSaved, c.SaveLogs(ctx))
	return end
}
