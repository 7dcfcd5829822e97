package kube

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/cluster/kuberay"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/machine/proc"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
)

func (s site) startGateway(ctx context.Context) (protocol.ClusterInfo, error) {
	if _, err := disk.WriteOnce(s.folder.Token(), rand.Text()); err != nil {
		return protocol.ClusterInfo{}, err
	}
	if err := s.run.StartHelper(ctx, s.gateway(), kuberay.GatewayHelper, string(s.folder)); err != nil {
		return protocol.ClusterInfo{}, err
	}
	var addresses kuberay.Addresses
	err := poll.Until(ctx, 50*time.Millisecond, func() (bool, error) {
		if listening, err := disk.ReadJSON(s.folder.Addresses(), &addresses); listening || err != nil {
			return listening, err
		}
		return false, s.keepGateway(ctx)
	})
	if err != nil {
		return protocol.ClusterInfo{}, err
	}
	info := protocol.ClusterInfo{DashboardURL: addresses.Dashboard, ServeURL: addresses.Serve}
	if s.Inside() {
		info.ServeURL = s.Ray.ServeURL
	}
	return info, disk.WriteJSON(s.run.ClusterEnv(), []string{
		"RAY_ADDRESS=" + info.DashboardURL, "RAY_API_SERVER_ADDRESS=" + info.DashboardURL, "RAY_DASHBOARD_ADDRESS=" + info.DashboardURL,
		"RAY_AUTH_MODE=token", "RAY_AUTH_TOKEN_PATH=" + s.folder.Token(), "RAY_AUTH_TOKEN=", "LONGHAUL_SERVE_URL=" + info.ServeURL,
		"LONGHAUL_KUBE_CONTEXT=" + s.Pin.Context, "LONGHAUL_KUBE_NAMESPACE=" + s.Run.Namespace, "LONGHAUL_KUBE_NAME=" + s.Run.Name,
	})
}

// keepGateway says why the gateway ended, unless it is running, was stopped or has been
// replaced. Only a worker inside the cluster replaces it. From outside, the test's requests
// pass through it, and those that failed meanwhile would be held against the product.
func (s site) keepGateway(ctx context.Context) error {
	const what = "the run's connection to the cluster"
	line := machine.Line{First: s.gateway()}
	latest := line.Latest()
	state, err := latest.State()
	if err == nil && s.Inside() {
		if err = s.run.Revive(ctx, line, kuberay.GatewayHelper, string(s.folder), nil); line.Latest() != latest {
			return err
		}
	}
	if err != nil || state.Phase == proc.NotStarted || state.Phase == proc.Running || state.Exit.Stopped {
		return err
	}
	if err := machine.LostError(what, state); err != nil {
		return err
	}
	return verdict.Newf(result.ExitLost, "%s %s: %s", what, state.Exit, disk.LastLine(latest.Output()))
}
