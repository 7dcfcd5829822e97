package monitor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/longhaul-tests/longhaul/internal/protocol/timeout"
	"github.com/longhaul-tests/longhaul/internal/ray"
	"github.com/longhaul-tests/longhaul/result"
)

const (
	// mostInspected of Serve's actors have their stacks and logs taken.
	mostInspected = 24
	tailLines     = 2000
)

// liveActors gives the controller, and then proxies and replicas in equal shares.
func (m *Monitor) liveActors() (actors []serveActor) {
	for _, a := range m.Serve.Actors {
		actors = append(actors, *a)
	}
	slices.SortFunc(actors, func(a, b serveActor) int { return cmp.Or(cmp.Compare(a.Role, b.Role), strings.Compare(a.ID, b.ID)) })
	taken := map[result.Role]int{}
	return slices.DeleteFunc(actors, func(a serveActor) bool {
		taken[a.Role]++
		return taken[a.Role] > mostInspected/2
	})
}

// Stacks shows where Serve's processes stand, for a run that has stalled.
func (m *Monitor) Stacks(ctx context.Context) string {
	return inspect(ctx, m.liveActors(), func(ctx context.Context, a serveActor) string {
		n := m.node(a.NodeID)
		stack, err := m.ray.Stack(ctx, ray.Node{ID: n.ID, IP: n.IP}, a.PID)
		if err != nil {
			stack = "No stack could be taken: " + ray.Gist(err.Error())
		}
		who := a.finding("")
		who.Node = n.Name
		return fmt.Sprintf("==> %s <==\n%s\n", subject(who), strings.TrimSpace(stack))
	})
}

// LogTails gives the ends of Serve's logs, where the run does not save them whole.
func (m *Monitor) LogTails(ctx context.Context) string {
	actors := slices.DeleteFunc(append(m.liveActors(), m.Serve.Lost...), func(a serveActor) bool {
		return m.config.local() || a.LogFile == "" || m.config.shared() && a.Role != result.Replica // Those have other people's requests.
	})
	return inspect(ctx, actors, func(ctx context.Context, a serveActor) string {
		tail, err := m.ray.LogTail(ctx, a.NodeID, a.LogFile, tailLines)
		if err != nil {
			return ""
		}
		return fmt.Sprintf("==> %s <==\n%s\n", strings.TrimPrefix(a.LogFile, "/"), strings.TrimSpace(tail))
	})
}

func inspect(ctx context.Context, actors []serveActor, ask func(context.Context, serveActor) string) string {
	ctx, cancel := context.WithTimeout(ctx, timeout.MonitorEvidence)
	defer cancel()
	parts := make([]string, len(actors))
	var group errgroup.Group
	group.SetLimit(4)
	for i, a := range actors {
		group.Go(func() error {
			parts[i] = ask(ctx, a)
			return nil
		})
	}
	_ = group.Wait() // Each part words its own failure.
	return strings.Join(parts, "")
}
