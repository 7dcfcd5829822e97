package plan

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"sync"
	"time"

	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/workflow"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/kube"
	"github.com/longhaul-tests/longhaul/internal/kube/manifest"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/runinfo"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// slack covers installs and the cleanup, in the deadline of a run's processes.
const slack = time.Hour

// env describes an attempt on this machine, but for its number and its workspace.
func (r resolver) env(req protocol.Request, plan protocol.Plan, execution workflow.Execution) (step.Env, error) {
	env := step.Env{RunID: execution.ID, Execution: execution.RunID, Attempt: 1, MachineQueue: r.host.Queue}
	env.Results = r.host.StoreOf(req)
	if !filepath.IsAbs(env.Results) && !store.IsURL(env.Results) {
		return env, verdict.Newf(result.ExitUsage, "results must be an absolute path, not %s", env.Results)
	}
	if text := os.Getenv("LONGHAUL_PATIENCE"); text != "" {
		if err := env.Patience.UnmarshalText([]byte(text)); err != nil || env.Patience == step.Forever {
			return env, verdict.Newf(result.ExitUsage, "the worker's LONGHAUL_PATIENCE must be a duration like 10m, not %q", text)
		}
	}
	if hostname, _ := os.Hostname(); hostname == req.Origin.Host && disk.Exists(req.Origin.Dir) {
		env.Dir = req.Origin.Dir
	}
	if longest, bounded := longestRun(plan); bounded {
		env.Deadline = time.Now().Add(longest + slack).UTC()
	}
	return env, nil
}

// place gives an attempt a workspace of its own, and its place in Kubernetes.
func (r resolver) place(env *step.Env, plan protocol.Plan) error {
	root, err := r.host.Home.Workspaces()
	env.Workspace = string(machine.NewWorkspace(root, env.RunID, env.Attempt))
	if plan.Kubernetes {
		// Without a usable kubeconfig the pin has no server. That is reported once the
		// run has a result to report it in.
		pin, _ := kube.Pin(manifest.Destination(plan, manifest.NameOf(*env)))
		env.Kubernetes = &pin
	}
	return err
}

// longestRun says how long a run can take, unless it is open-ended.
func longestRun(plan protocol.Plan) (time.Duration, bool) {
	if plan.Timeout > 0 {
		return plan.Timeout.Std(), true
	}
	if plan.Session {
		return 0, false
	}
	total := protocol.ClusterStartTimeout
	if cluster := plan.KubeRay(); cluster != nil {
		total = 3 * cluster.StartTimeout.Std() // For the operator, the images and the cluster.
	}
	for _, s := range protocol.Leaves(plan.Steps) {
		if s.OpenEnded && s.Timeout == 0 {
			return 0, false
		}
		total += s.Timeout.Std()
	}
	return total, true
}

// server remembers for a minute what a worker has learned of its Temporal.
type server struct {
	mu         sync.Mutex
	askedAt    time.Time
	namespace  string
	attributes []string
}

// facts gives the namespace's id, and the search attributes that it has. Setting one
// that it lacks would block a workflow for good.
func (s *server) facts(ctx context.Context) (namespace string, attributes []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.askedAt) < time.Minute {
		return s.namespace, s.attributes
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	c := activity.GetClient(ctx)
	s.askedAt, s.namespace, s.attributes = time.Now(), cmp.Or(s.namespace, runinfo.Namespace(ctx, c, activity.GetInfo(ctx).Namespace)), nil
	for _, name := range protocol.Attributes {
		// A query needs fewer rights than the operator's listing, and fails on another type.
		if _, err := c.CountWorkflow(ctx, &workflowservice.CountWorkflowExecutionsRequest{Query: name + " STARTS_WITH '-'"}); err == nil {
			s.attributes = append(s.attributes, name)
		}
	}
	return s.namespace, s.attributes
}
