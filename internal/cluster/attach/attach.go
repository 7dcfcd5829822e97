// Package attach is the kind of cluster that somebody else runs, with other apps and jobs that must go on.
package attach

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/cluster"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/timeout"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/ray"
	"github.com/longhaul-tests/longhaul/internal/ray/rayjob"
	"github.com/longhaul-tests/longhaul/result"
)

const defaultServePort = 8000

type attachedCluster struct {
	run machine.Run
	// config is nil before Start.
	config *protocol.AttachCluster
}

// Open gives a run's cluster.
func Open(run machine.Run) (cluster.Cluster, error) {
	c := &attachedCluster{run: run}
	_, err := disk.ReadJSON(c.configFile(), &c.config)
	return c, err
}

func (c *attachedCluster) configFile() string { return c.run.Path("attachment.json") }

func (c *attachedCluster) Dashboard() rayjob.Access {
	return rayjob.Access{URL: c.run.Env.DashboardURL, Attached: c.config, Withheld: c.run.Withheld}
}

// Health leaves it to the steps to find the cluster gone, each within its own limit.
func (*attachedCluster) Health(context.Context) error { return nil }

// SaveLogs saves nothing, since the logs are the owner's.
func (*attachedCluster) SaveLogs(context.Context) error { return nil }

// Start makes sure that the cluster answers. It changes nothing there.
func (c *attachedCluster) Start(ctx context.Context, spec cluster.Spec) (e cluster.Endpoints, err error) {
	c.config = new(*spec.Attach)
	client, err := c.Dashboard().Client()
	if err != nil {
		return e, err
	}
	address := c.config.Address
	e.DashboardURL, e.ServeURL, e.Env = address, c.config.ServeURL, []string{"RAY_ADDRESS=" + address}
	policy := poll.Policy{Every: time.Second, Tolerate: poll.Forever, Within: timeout.FirstContact, Permanent: isDenial}
	contact := func(ctx context.Context) error {
		version, commit, err := client.Version(ctx)
		e.Environment = map[string]string{"ray_address": address, "ray_version": version, "ray_commit": commit}
		if err == nil {
			_, err = client.LiveNodes(ctx) // The version may be open to all.
		}
		return err
	}
	if err = policy.Retry(ctx, contact); isDenial(err) {
		// Which of the two is Ray's default depends on its version, and each refuses the other's requests.
		if c.config.AuthMode = rayjob.AuthToken; client.Token != "" {
			c.config.AuthMode = rayjob.AuthDisabled
		}
		var unusable error
		if client, unusable = c.Dashboard().Client(); unusable == nil && policy.Retry(ctx, contact) == nil {
			e.Env, err = append(e.Env, "RAY_AUTH_MODE="+c.config.AuthMode), nil
		}
	}
	switch {
	case isDenial(err) && len(c.run.Withheld) > 0:
		return e, verdict.Newf(result.ExitCluster, "%s refuses the run; the worker has --refuse-code, and sends its "+
			"RAY_AUTH_TOKEN, RAY_AUTH_TOKEN_PATH or RAY_JOB_HEADERS only if --allow-env names that: %v", address, err)
	case isDenial(err):
		return e, verdict.Newf(result.ExitCluster, "%s refuses the run; check RAY_AUTH_TOKEN and the headers: %v", address, err)
	case err != nil:
		return e, verdict.Newf(result.ExitCluster, "Ray's dashboard at %s cannot be reached: %v", address, err)
	}
	if e.ServeURL == "" {
		status, _ := client.Serve(ctx) // A cluster may have no Serve.
		dashboard, _ := url.Parse(address)
		e.ServeURL = "http://" + net.JoinHostPort(dashboard.Hostname(), strconv.Itoa(cmp.Or(status.HTTP.Port, defaultServePort)))
	}
	return e, disk.WriteJSON(c.configFile(), c.config)
}

func isDenial(err error) bool {
	refusal, ok := errors.AsType[*ray.StatusError](err)
	return ok && (refusal.Status == http.StatusUnauthorized || refusal.Status == http.StatusForbidden)
}

func (c *attachedCluster) Scalable() bool                { return c.config.AllowScaling }
func (*attachedCluster) Grown()                          {}
func (*attachedCluster) Obstacle(context.Context) string { return "" }

// MayGain trusts any autoscaler, since the dashboard does not say what one can launch.
func (c *attachedCluster) MayGain(ctx context.Context, _ string, _ float64) (bool, error) {
	client, err := c.Dashboard().Client()
	if err != nil {
		return false, err
	}
	return client.MayAutoscale(ctx)
}

// Grow takes the nodes that it asks for to be like the largest that is there.
func (c *attachedCluster) Grow(ctx context.Context, stepID string, want, have cluster.Size) (string, error) {
	if want.Nodes > 0 {
		want.CPUs = have.CPUs + float64(max(want.Nodes-have.Nodes, 0))*max(have.LargestNode, 1)
	}
	return "", cluster.RequestCPUs(ctx, c.run, c.Dashboard(), stepID, want.CPUs)
}
