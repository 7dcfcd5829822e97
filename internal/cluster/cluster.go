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
	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/machine/proc"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/timeout"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/ray/rayjob"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// Cluster is one run's. It keeps all its state in the run's workspace or in the cluster
// itself, so any worker of the machine can open it again, and every method may be called twice.
//
// A kind may also be a [Deployer], a [Scaler], an [Upgrader], [Breakable], an [Expirer] and a [Keeper].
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

// costFactor is how much longer the pause after a call is than the call, up to a limit.
// So a cluster on this machine is looked at often, and an API server is spared.
const costFactor = 200

// Watch saves a cluster's logs as they grow, and returns only if the cluster dies or ctx
// ends. It tells warn of a save that failed, which a later one makes up for.
func Watch(ctx context.Context, c Cluster, warn func(error)) error {
	var unknown poll.Outage
	began := time.Now()
	for saveAt := began; ; {
		cost, err := timed(ctx, c.Health)
		unknownFor := unknown.Note(err)
		switch {
		case verdict.Has(err):
			return err
		case errors.Is(err, ErrNotStarted):
			return proc.ErrClosed
		case unknownFor >= timeout.ClusterWatch:
			return verdict.Newf(result.ExitLost,
				"nothing has been known of the cluster for %s: %v", step.Duration(timeout.ClusterWatch), err)
		case err == nil && !time.Now().Before(saveAt):
			cost, err := timed(ctx, c.SaveLogs)
			if err != nil && ctx.Err() == nil {
				warn(err)
			}
			// The pause grows with the run, so that a long one makes few chunks.
			saveAt = time.Now().Add(min(2*time.Second+time.Since(began)/20+cost*costFactor, 30*time.Second))
		}
		if !poll.Sleep(ctx, min(500*time.Millisecond+cost*costFactor, 2*time.Second)) {
			return ctx.Err()
		}
	}
}

func timed(ctx context.Context, call func(context.Context) error) (time.Duration, error) {
	began := time.Now()
	err := call(ctx)
	return time.Since(began), err
}
