package cluster_test

import (
	"cmp"
	"context"
	"errors"
	"math"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/cluster"
	"github.com/longhaul-tests/longhaul/internal/cluster/clustertest"
	"github.com/longhaul-tests/longhaul/internal/machine/proc"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/ray"
	"github.com/longhaul-tests/longhaul/internal/ray/rayjob"
	"github.com/longhaul-tests/longhaul/step"
)

// A cause begins at once, and the run then does one kind of work with the cluster.
type (
	cause func(*clustertest.Fake)
	work  func(*testing.T, context.Context, cluster.Cluster) (protocol.Waited, error)
)

// longest is beyond every limit.
const longest = 40 * time.Minute

func watching(_ *testing.T, ctx context.Context, c cluster.Cluster) (protocol.Waited, error) {
	return protocol.Waited{}, cluster.Watch(ctx, c, func(error) {})
}

func scaling(_ *testing.T, ctx context.Context, c cluster.Cluster) (protocol.Waited, error) {
	return scaleTo(ctx, c, protocol.ScaleGoal{Scale: step.Scale{Nodes: 3}})
}

func deploying(t *testing.T, ctx context.Context, c cluster.Cluster) (protocol.Waited, error) {
	return cluster.Serve(ctx, c, protocol.Call[step.Serve]{Env: step.Env{Workspace: t.TempDir()}, Config: builtIn("echo")})
}

// bare does work on a kind of cluster that has none of the optional interfaces.
func bare(do work) work {
	return func(t *testing.T, ctx context.Context, c cluster.Cluster) (protocol.Waited, error) {
		return do(t, ctx, struct{ cluster.Cluster }{c})
	}
}

// failing gives err for so long out of every period, and else nil.
func failing(err error, length, period time.Duration) func() error {
	began := time.Now()
	return func() error {
		if time.Since(began)%period < length {
			return err
		}
		return nil
	}
}

func health(err error, length, period time.Duration) cause {
	return func(f *clustertest.Fake) { f.Ailment = failing(err, length, period) }
}

var (
	local    = rayjob.Access{Local: true}
	attached = rayjob.Access{Attached: new(protocol.AttachCluster)}
	gateway  = rayjob.Access{}
)

func dashboard(access rayjob.Access, err error, length time.Duration) cause {
	return func(f *clustertest.Fake) {
		fail := failing(err, length, math.MaxInt64)
		f.Access, f.Ray.Fail = access, func(*http.Request) error { return fail() }
	}
}

func app(status string, deployment ray.Deployment) cause {
	return func(f *clustertest.Fake) {
		f.Ray.Deployed = func(map[string]any) ray.Application {
			return ray.Application{Status: status, Deployments: map[string]ray.Deployment{"Echo": deployment}}
		}
	}
}

func TestEachCauseHasItsVerdict(t *testing.T) {
	const (
		always = 24 * time.Hour
		// goesOn is no verdict: the work lasts until it is cancelled.
		goesOn = -1
	)
	var (
		noAPI    = errors.New("connection refused")
		refused  = clustertest.ErrRefused
		noHead   = &ray.StatusError{Status: 502, Body: "the head cannot be reached"}
		noKube   = &ray.StatusError{Status: 503, Body: ray.NoKubernetes + "refused"}
		raysOwn  = &ray.StatusError{Status: 500, Body: "the GCS is away"}
		needsGPU = ray.Deployment{Target: 1, Replicas: []ray.Replica{{State: "STARTING"}}}
		needsCPU = needsGPU
	)
	needsGPU.Config.Actor.GPUs, needsCPU.Config.Actor.CPUs = 1, 64
	refusesConfig := func(f *clustertest.Fake) {
		f.Ray.Fail = func(r *http.Request) error {
			if r.Method == http.MethodPut {
				return &ray.StatusError{Status: 400, Body: "two apps have one route"}
			}
			return nil
		}
	}
	nothing := func(*clustertest.Fake) {}
	for _, c := range []struct {
		name   string
		cause  cause
		work   work
		code   int
		after  time.Duration
		reason string
	}{
		{"Ray crashes", health(step.Failed("Ray crashed"), always, always), watching, 40, 0, "Ray crashed"},
		{"its state is unknown", health(noAPI, always, always), watching, 16, 30 * time.Minute, "for 30m: connection refused"},
		{"its state is known once in a while", health(noAPI, 29*time.Minute, 30*time.Minute), watching, goesOn, 2 * longest, ""},
		{"its logs cannot be saved", func(f *clustertest.Fake) { f.SaveError = noAPI }, watching, goesOn, longest, ""},

		{"a local dashboard is dead", dashboard(local, refused, always), scaling, 40, 15 * time.Minute, "not answered for 15m"},
		{"the head stays away", dashboard(gateway, noHead, always), scaling, 40, 15 * time.Minute, "the head cannot be reached"},
		{"the head comes back", dashboard(gateway, noHead, 14*time.Minute), scaling, 0, 14 * time.Minute, ""},
		{"the gateway is gone", dashboard(gateway, refused, always), scaling, 16, 15 * time.Minute, "connection refused"},
		{"Kubernetes is gone", dashboard(gateway, noKube, always), scaling, 16, 15 * time.Minute, "Kubernetes does not answer"},
		{"a proxy before an attached Ray fails", dashboard(attached, noHead, always), scaling, 16, 15 * time.Minute, "502"},
		{"an attached Ray fails", dashboard(attached, raysOwn, always), scaling, 40, 15 * time.Minute, "the GCS is away"},
		{"no machine is left", func(f *clustertest.Fake) { f.MostNodes = 2 }, scaling, 33, time.Minute, "2 of 3 live nodes"},
		{"its kind cannot grow", nothing, bare(scaling), 33, 0, "cannot grow"},

		{"the app comes up late", dashboard(gateway, noHead, 20*time.Minute), deploying, 0, 20 * time.Minute, ""},
		{"the app fails", app("DEPLOY_FAILED", ray.Deployment{Message: "ImportError"}), deploying, 40, 0, "Echo: ImportError"},
		{"the config is refused", refusesConfig, deploying, 40, 0, "two apps have one route"},
		{"no node can have a GPU", app("DEPLOYING", needsGPU), deploying, 33, 15 * time.Second, "cannot get such a node"},
		{"a large node never comes", app("DEPLOYING", needsCPU), deploying, 33, time.Minute, "needs 64 CPU"},
		{"a replica never starts", app("DEPLOYING", ray.Deployment{Target: 1}), deploying, goesOn, time.Minute, "0 of 1 replicas"},
		{"Kubernetes is gone at the timeout", dashboard(gateway, noKube, always), deploying, 16, time.Minute, "Kubernetes does not answer"},
		{"its kind takes no app", nothing, bare(deploying), 11, 0, "takes no serve step"},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f, began := newFake(t), time.Now()
				c.cause(f)
				ctx, cancel := context.WithTimeout(t.Context(), max(c.after+time.Second, time.Minute))
				defer cancel()
				waited, err := c.work(t, ctx, f)
				code, reason := verdict.Of(err)
				if errors.Is(err, context.DeadlineExceeded) {
					code, reason = cmp.Or(waited.Code, goesOn), waited.Lacking
				}
				assert.Equal(t, c.code, code, reason)
				assert.Contains(t, reason, c.reason)
				assert.InDelta(t, c.after.Seconds(), time.Since(began).Seconds(), 1)
			})
		})
	}
}

func TestTheLogsAreSavedAtOnceAndThenEveryHalfMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, began := newFake(t), time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		require.ErrorIs(t, cluster.Watch(ctx, f, nil), context.DeadlineExceeded)
		assert.Equal(t, began, f.Saved[0])
		assert.Equal(t, 30*time.Second, f.Saved[len(f.Saved)-1].Sub(f.Saved[len(f.Saved)-2]))
	})
}

func TestTheWatchOfARunThatWasCleanedUpEnds(t *testing.T) {
	assert.ErrorIs(t, cluster.Watch(t.Context(), new(clustertest.Fake), nil), proc.ErrClosed)
}
