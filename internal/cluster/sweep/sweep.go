// Package sweep removes what closed runs have left, and marks their results as ended.
package sweep

import (
	"cmp"
	"context"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"go.temporal.io/sdk/client"

	"github.com/longhaul-tests/longhaul/internal/cluster/cleanup"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/runinfo"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
)

// listed is how many of the latest executions a sweep looks at. The workspaces on its
// machine are found whatever their age.
const listed = 2000

// Sweeper works on one machine, for the runs of one Temporal namespace.
type Sweeper struct {
	Host      machine.Host
	Client    client.Client
	Namespace string
	// Queue, if set, limits it to the runs that were started there.
	Queue string
}

type sweep struct {
	Sweeper
	protocol.Swept
	request     protocol.SweepRequest
	namespaceID string
	// closed has the runs that may have left something.
	closed map[string]runinfo.Run
	// pinned has the names in Kubernetes of all their attempts.
	pinned map[string]bool
	// own limits it to this machine's runs, once they have been closed for grace.
	own   bool
	grace time.Duration
}

func (sw Sweeper) begin(req protocol.SweepRequest) *sweep {
	return &sweep{
		Sweeper: sw, request: req, closed: map[string]runinfo.Run{}, pinned: map[string]bool{},
		Swept: protocol.Swept{Items: []protocol.SweptItem{}, Problems: []string{}},
	}
}

// Sweep is safe to run twice, even at once, and beside a retry. An error says that
// Temporal could not tell which runs are closed.
func (sw Sweeper) Sweep(ctx context.Context, req protocol.SweepRequest) (protocol.Swept, error) {
	s := sw.begin(req)
	s.namespaceID = runinfo.Namespace(ctx, s.Client, s.Namespace)
	return s.run(ctx, s.findClosed, s.sweepWorkspaces, s.sweepUnfinished, s.sweepKubernetes, s.endResults)
}

// SweepOwn is what a worker does unasked. It takes only the runs that were on this machine
// and have been closed for grace, and needs no Namespace. Unless it is thorough, it finds
// only those that still have a workspace.
func (sw Sweeper) SweepOwn(ctx context.Context, grace time.Duration, thorough bool) (protocol.Swept, error) {
	s := sw.begin(protocol.SweepRequest{})
	s.own, s.grace = true, grace
	if !thorough {
		return s.run(ctx, s.sweepWorkspaces, s.endResults)
	}
	return s.run(ctx, s.findClosed, s.sweepWorkspaces, s.sweepUnfinished, s.sweepKubernetes, s.endResults)
}

// SweepWorkspaces takes only those of closed runs, and leaves results and Kubernetes to Sweep.
// It is for a worker that ends with its run, which may have made a workspace that it never used.
func (sw Sweeper) SweepWorkspaces(ctx context.Context) (protocol.Swept, error) {
	s := sw.begin(protocol.SweepRequest{})
	s.own = true
	return s.run(ctx, s.sweepWorkspaces, s.sweepUnfinished)
}

func (s *sweep) run(ctx context.Context, parts ...func(context.Context) error) (protocol.Swept, error) {
	for _, part := range parts {
		if err := part(ctx); verdict.Has(err) || ctx.Err() != nil {
			return s.Swept, cmp.Or(ctx.Err(), err)
		} else if err != nil {
			return s.Swept, verdict.Newf(result.ExitTemporal, "Temporal failed: %v", err)
		}
	}
	return s.Swept, nil
}

// act notes an item, and unless this is a dry run deals with it.
func (s *sweep) act(item protocol.SweptItem, do func() error) {
	if !s.request.DryRun {
		if err := do(); err != nil {
			s.complain(item.Run, err)
			return
		}
	}
	s.Items = append(s.Items, item)
}

func (s *sweep) complain(about string, err error) {
	_, reason := verdict.Of(err)
	s.Problems = append(s.Problems, about+": "+reason)
}

func (s *sweep) concerns(id string) bool { return s.request.Run == "" || s.request.Run == id }

// look asks for a run's latest execution, since a listing lags. It gives nil for an id
// that Temporal does not hold. One whose memo cannot be read counts as open, and so does
// one in its grace.
func (s *sweep) look(ctx context.Context, id string) (*runinfo.Run, error) {
	run, err := runinfo.Describe(ctx, s.Client, id)
	if runinfo.IsNotFound(err) {
		return nil, nil
	} else if verdict.Has(err) || err == nil && s.own && time.Since(run.Info.GetCloseTime().AsTime()) < s.grace {
		return &runinfo.Run{Open: true}, nil
	}
	return &run, err
}

func (s *sweep) findClosed(ctx context.Context) error {
	ids := map[string]bool{}
	if s.request.Run != "" {
		ids[s.request.Run] = true
	} else if err := runinfo.List(ctx, s.Client, nil, listed, func(run runinfo.Run, err error) {
		if s.own && run.Machine != s.Host.Queue {
			return
		}
		if (s.Queue == "" || run.Queue == s.Queue) && (err != nil || run.Open || untidy(run)) {
			ids[run.Record.ID] = true
		}
	}); err != nil {
		return err
	}
	for _, id := range slices.Sorted(maps.Keys(ids)) {
		run, err := s.look(ctx, id)
		if err != nil {
			return err
		}
		if run == nil || run.Open || !untidy(*run) {
			continue
		}
		s.closed[id] = *run
		if run.Machine != "" && run.Machine != s.Host.Queue && !slices.Contains(s.Machines, run.Machine) {
			s.Machines = append(s.Machines, run.Machine)
		}
	}
	return nil
}

// untidy says whether a closed run's own end may have left something to do.
func untidy(run runinfo.Run) bool {
	r := run.Record
	return run.Abandoned || r.Attempt > 1 || r.CleanupError != "" || r.Kept != nil || run.Unsaved
}

// sweepWorkspaces takes with each workspace its processes, its cluster and its objects.
func (s *sweep) sweepWorkspaces(ctx context.Context) error {
	claims, err := s.Host.Claims()
	if err != nil {
		return verdict.OfMachine(err)
	}
	for _, claim := range claims {
		id := claim.Env.RunID
		if !s.concerns(id) || s.Queue != "" && !strings.HasPrefix(claim.Env.MachineQueue, s.Queue+"@") {
			continue
		}
		run, err := s.look(ctx, id)
		if err != nil {
			return err
		}
		ours := claim.Namespace != "" && claim.Namespace == s.namespaceID ||
			run != nil && run.Info.GetExecution().GetRunId() == claim.Env.Execution
		if s.own && !ours && run != nil && !run.Open {
			_, err := s.Client.DescribeWorkflow(ctx, id, claim.Env.Execution) // It may be of an earlier attempt.
			ours = err == nil
		}
		switch {
		case ours && (run != nil && run.Open || claim.Kept() && s.request.Run == ""):
			continue
		case !ours && (!s.request.Expired || !claim.Expired()):
			continue
		case ours && run != nil:
			s.closed[id] = *run
		default:
			s.endForgotten(ctx, claim.Env)
		}
		machine.Show(ctx, protocol.Live{Message: "cleaning up after " + id})
		item := protocol.SweptItem{Run: id, Kind: "workspace", Name: claim.Env.Workspace}
		s.act(item, func() error { return cleanup.Teardown(ctx, s.Host, claim) })
	}
	return nil
}

// sweepUnfinished takes the workspaces that a dying worker left half made or half removed. They have no process.
func (s *sweep) sweepUnfinished(context.Context) error {
	all, err := s.Host.Workspaces()
	for _, w := range all {
		if s.request.Run == "" && w.Unfinished() {
			s.act(protocol.SweptItem{Kind: "workspace", Name: string(w)}, func() error { return os.RemoveAll(string(w)) })
		}
	}
	return verdict.OfMachine(err)
}
