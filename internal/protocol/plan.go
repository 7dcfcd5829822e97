package protocol

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"time"

	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// PlanVersion is the format of the plans that this release writes.
const PlanVersion = 1

// ClusterStartTimeout bounds the start of a cluster, after Ray is installed.
const ClusterStartTimeout = 10 * time.Minute

// Plan is a test with its size and params filled in.
type Plan struct {
	Version     int    `json:"version"`
	Test        string `json:"test"`
	Description string `json:"description,omitempty"`
	Team        string `json:"team,omitempty"`
	Size        string `json:"size,omitempty"`
	// TestDigest is empty for a built-in test.
	TestDigest string         `json:"test_digest,omitempty"`
	Params     map[string]any `json:"params"`
	UnderTest  []string       `json:"under_test,omitempty"`
	// Timeout is zero if only the steps' timeouts bound the test.
	Timeout step.Duration `json:"timeout,omitempty"`
	Tools   []string      `json:"tools,omitempty"`
	// Kubernetes says that the cluster or a step needs one, and Images are the steps'.
	Kubernetes bool         `json:"kubernetes,omitempty"`
	Images     []step.Image `json:"images,omitempty"`
	Cluster    *Cluster     `json:"cluster,omitempty"`
	Monitor    *Monitor     `json:"monitor,omitempty"`
	// Ray is the build that the cluster must turn out to run.
	Ray RayBuild `json:"ray,omitzero"`
	// Session says that more steps follow from the workflow that started the run.
	Session bool `json:"session,omitempty"`
	// Permissions are those that the steps need in Kubernetes.
	Permissions []step.Permission `json:"permissions,omitempty"`
	Steps       []Step            `json:"steps"`
	Gates       []string          `json:"gates,omitempty"`
	// Guards are gates that the step kinds added. One is in the result only if it fails.
	Guards []Guard `json:"guards,omitempty"`
	// Files are the paths to ship, relative to the test file.
	Files []string `json:"files,omitempty"`
	// Filters has the patterns of those that are folders.
	Filters map[string]step.Filter `json:"filters,omitempty"`
	// LeftOut names what those folders have, and do not ship. Only the starter knows it.
	LeftOut []string `json:"-"`

	// InfraRetries is how many more attempts follow by themselves after infrastructure errors.
	InfraRetries int           `json:"infra_retries,omitempty"`
	NoRegression *NoRegression `json:"no_regression,omitempty"`
	// Kind is set in the plan of a suite or a bisect, which has no steps.
	Kind result.Kind `json:"kind,omitempty"`
}

// Guard is a step.DefaultGate of one step.
type Guard struct {
	Step         string `json:"step"`
	Expr         string `json:"expr"`
	Reason       string `json:"reason,omitempty"`
	Inconclusive bool   `json:"inconclusive,omitempty"`
}

// GuardsOf binds default gates to a step, except those that the test replaces. Gated are the step's metrics that its own gates read.
func GuardsOf(stepID string, gates []step.DefaultGate, gated ...string) (guards []Guard) {
	for _, g := range gates {
		if !slices.ContainsFunc(g.ReplacedBy, func(metric string) bool { return slices.Contains(gated, metric) }) {
			guards = append(guards, Guard{Step: stepID, Expr: g.Expr, Reason: g.Reason, Inconclusive: g.Inconclusive})
		}
	}
	return guards
}

// Step is a step of a plan, or with Members a group.
type Step struct {
	ID      string          `json:"id" policy:"step"`
	Kind    string          `json:"kind"`
	Config  json.RawMessage `json:"config,omitempty"`
	Members []Step          `json:"members,omitempty"`
	// Timeout is zero for a step that something else ends.
	Timeout   step.Duration `json:"timeout,omitempty"`
	Setup     bool          `json:"setup,omitempty"`
	OpenEnded bool          `json:"open_ended,omitempty"`
	Until     string        `json:"until,omitempty"`
	// DeclaredTraits are as they were stored. Read them with [Step.Traits].
	DeclaredTraits step.Traits `json:"traits,omitzero"`
}

// Traits gives those of the step's kind, whichever release stored it.
func (s Step) Traits() step.Traits {
	return result.Step{Kind: s.Kind, DeclaredTraits: s.DeclaredTraits}.Traits()
}

// The Kinds of a group.
const (
	ParallelKind = "parallel"
	SequenceKind = "sequence"
)

// IsGroup says whether the step is made of others.
func (s Step) IsGroup() bool { return s.Kind == ParallelKind || s.Kind == SequenceKind }

// Leaves lists steps in order, with each group replaced by its members.
func Leaves(steps []Step) []Step {
	var leaves []Step
	for _, s := range steps {
		if s.IsGroup() {
			leaves = append(leaves, Leaves(s.Members)...)
		} else {
			leaves = append(leaves, s)
		}
	}
	return leaves
}

// KubeRay gives the plan's cluster, or nil if that is not of this kind.
func (p Plan) KubeRay() *KubeRayCluster {
	if p.Cluster == nil {
		return nil
	}
	return p.Cluster.KubeRay
}

// ConfigsOf gives the configs of the plan's steps of one kind.
func ConfigsOf[C any](p Plan, kind string) []C {
	var configs []C
	for _, s := range Leaves(p.Steps) {
		var config C
		if s.Kind == kind && json.Unmarshal(s.Config, &config) == nil {
			configs = append(configs, config)
		}
	}
	return configs
}

// NewRecord gives the record of a run that has not started any step.
func (p Plan) NewRecord(id string, attempt int, labels map[string]string, startedAt time.Time) result.Record {
	if labels == nil {
		labels = map[string]string{}
	}
	record := result.Record{
		Schema: result.Schema, ID: id, Test: p.Test, Team: p.Team, Size: p.Size, Attempt: attempt, Kind: p.Kind,
		Status: result.Running, StartedAt: startedAt.UTC(),
		Params: p.Params, UnderTest: p.UnderTest, TestDigest: p.TestDigest,
		Labels: labels, Environment: map[string]string{},
		Steps: []result.Step{}, Gates: []result.Gate{}, PerfMetrics: []result.PerfMetric{},
	}
	for _, s := range Leaves(p.Steps) {
		record.Steps = append(record.Steps, result.Step{
			ID: s.ID, Kind: s.Kind, Status: result.Pending, Attempt: attempt,
			Setup: s.Setup, DeclaredTraits: s.DeclaredTraits, OpenEnded: s.OpenEnded, Metrics: map[string]any{},
		})
	}
	return record
}

// Files opens a file or folder by the path written in a test file.
type Files func(written string) (fs.File, error)

// DiffersInParams words the first param that a run had another value of, or is empty.
func (p Plan) DiffersInParams(run result.Record) string {
	for _, name := range slices.Sorted(maps.Keys(run.Params)) {
		// As JSON, 5 and 5.0 are equal.
		was, _ := json.Marshal(run.Params[name])
		now, _ := json.Marshal(p.Params[name])
		if !bytes.Equal(was, now) {
			return fmt.Sprintf("with %s=%s, not %s", name, was, now)
		}
	}
	return ""
}

// The limits of one step's artifacts.
const (
	MaxArtifacts     = 200
	MaxArtifactBytes = 32 << 20
)
