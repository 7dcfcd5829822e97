// Package plan has the activities that read a test and judge its gates, which
// workflow code must not do itself.
package plan

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"go.temporal.io/sdk/activity"

	"github.com/longhaul-tests/longhaul/catalog"
	"github.com/longhaul-tests/longhaul/internal/bundle"
	"github.com/longhaul-tests/longhaul/internal/disk"
	"github.com/longhaul-tests/longhaul/internal/gate"
	"github.com/longhaul-tests/longhaul/internal/host"
	"github.com/longhaul-tests/longhaul/internal/kube"
	"github.com/longhaul-tests/longhaul/internal/manifest"
	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/internal/verdict"
	"github.com/longhaul-tests/longhaul/internal/wire"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// slack covers installs and the cleanup, in the deadline of a run's processes.
const slack = time.Hour

// Register adds the activities to a worker.
func Register(r host.Registry, h host.Host, kinds *step.Registry) {
	host.Register(r, wire.Resolve, resolver{h, kinds}.resolve)
	host.Register(r, wire.ClaimGroup, func(ctx context.Context, in wire.GroupInput) (wire.Resolved, error) {
		return resolver{h, kinds}.settle(ctx, in.Request, in.Plan)
	})
	host.Register(r, wire.Judge, func(_ context.Context, in wire.JudgeInput) ([]result.Gate, error) { return gate.Judge(in) })
}

type resolver struct {
	host  host.Host
	kinds *step.Registry
}

// resolve stores the plan and makes this machine the run's. A second call
// returns what the first one stored.
func (r resolver) resolve(ctx context.Context, req wire.Request) (wire.Resolved, error) {
	plan, err := catalog.Resolve(req, r.kinds)
	if err != nil {
		return wire.Resolved{}, err
	}
	return r.settle(ctx, req, plan)
}

func (r resolver) settle(ctx context.Context, req wire.Request, plan wire.Plan) (_ wire.Resolved, err error) {
	execution := activity.GetInfo(ctx).WorkflowExecution
	mine := wire.StoredPlan{Execution: execution.RunID, Resolved: wire.Resolved{Plan: plan}}
	if mine.Env, err = r.env(req, plan, execution.ID, execution.RunID); err != nil {
		return wire.Resolved{}, err
	}
	if err := r.host.Policy.Permit(plan, mine.Env); err != nil {
		return wire.Resolved{}, err
	}
	mine.Link = store.Link(mine.Env.Results, store.RecordKey(execution.ID))
	mine.ReportLink = store.Link(mine.Env.Results, store.ReportKey(execution.ID, "html"))
	mine.LogsLink = store.Link(mine.Env.Results, string(store.AttemptOf(execution.ID, mine.Env.Attempt)))
	s, err := store.Open(mine.Env.Results)
	if err != nil {
		return wire.Resolved{}, err
	}
	keys := store.AttemptOf(mine.Env.RunID, mine.Env.Attempt)
	content, err := s.Get(ctx, keys.Plan())
	if errors.Is(err, fs.ErrNotExist) {
		if err = claim(ctx, s, keys, req, mine); err == nil {
			content, err = s.Get(ctx, keys.Plan())
		}
	}
	var stored wire.StoredPlan
	if err == nil {
		err = json.Unmarshal(content, &stored)
	}
	if err == nil && stored.Execution != execution.RunID {
		err = verdict.Newf(result.ExitUsage, "the id %s belongs to an earlier run in %s: choose another", execution.ID, mine.Env.Results)
	}
	return stored.Resolved, err
}

// claim writes the plan last: once that exists, no later call makes the
// workspace again, so none can revive a run that was cleaned up.
func claim(ctx context.Context, s store.Store, keys store.Attempt, req wire.Request, plan wire.StoredPlan) error {
	if err := store.PutJSON(ctx, s, keys.Request(), req); err != nil {
		return err
	}
	if plan.Plan.Kind != "" {
		return store.PutJSON(ctx, s, keys.Plan(), plan)
	}
	workspace := host.Workspace(plan.Env.Workspace)
	if err := workspace.Create(); err != nil {
		return err
	}
	if err := bundle.Unpack(req.Files, workspace.Path("files")); err != nil {
		return err
	}
	return store.PutJSON(ctx, s, keys.Plan(), plan)
}

func (r resolver) env(req wire.Request, plan wire.Plan, runID, executionID string) (step.Env, error) {
	env := step.Env{RunID: runID, Attempt: 1, Results: req.Results, MachineQueue: r.host.Queue}
	if env.Results == "" {
		env.Results = cmp.Or(r.host.Results, r.host.Home.Results())
	} else if _, err := store.Open(env.Results); err != nil {
		return env, err
	} else if !filepath.IsAbs(env.Results) && !strings.Contains(env.Results, "://") {
		return env, verdict.Newf(result.ExitUsage, "results must be an absolute path, not %s", env.Results)
	}
	if hostname, _ := os.Hostname(); hostname == req.Origin.Host && disk.Exists(req.Origin.Dir) {
		env.Dir = req.Origin.Dir
	}
	if longest, bounded := longestRun(plan); bounded {
		env.Deadline = time.Now().Add(longest + slack).UTC()
	}
	root, err := r.host.Home.Workspaces()
	env.Workspace = string(host.WorkspaceIn(root, runID, env.Attempt, executionID))
	if plan.Kubernetes {
		// Without a usable kubeconfig the pin has no server. That is reported once the
		// run has a result to report it in.
		pin, _ := kube.Pin(manifest.Destination(plan, manifest.Name(runID, r.host.Queue+env.Workspace)))
		env.Kubernetes = &pin
	}
	return env, err
}

// longestRun says how long a run can take, unless it is open-ended.
func longestRun(plan wire.Plan) (time.Duration, bool) {
	if plan.Timeout > 0 {
		return plan.Timeout.Std(), true
	}
	total := wire.ClusterStartTimeout
	if cluster := plan.KubeRay(); cluster != nil {
		total = 3 * cluster.StartTimeout.Std() // For the operator, the images and the cluster.
	}
	for _, s := range wire.Leaves(plan.Steps) {
		if s.OpenEnded && s.Timeout == 0 {
			return 0, false
		}
		total += s.Timeout.Std()
	}
	return total, true
}
