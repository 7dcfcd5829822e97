// Package step says what a kind of step is, and holds the config types of the
// built-in kinds.
//
// A kind is a config type and a workflow function, joined by [NewKind]. The
// fields of the config type, by their json tags, are the fields of the step in
// a test file. A field tagged `step:"short"` is the one that a bare value
// fills, as in `sleep: 5s`. One tagged `step:"-"` is stored, but no test file can give it.
package step

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
)

// Kind is a kind of step. Each step runs as a child workflow named
// longhaul.step.KIND.
type Kind struct {
	name      string
	newConfig func() any
	run       func(workflow.Context, Handle, json.RawMessage) (Output, error)

	activities []AnyActivity
	traits     Traits
	// isFault marks one that [NewFault] made, which is no kind of step.
	isFault bool
}

// NewKind makes a kind from its name in test files and its workflow function.
// If *C is an [Outliner], it is checked when the test file is read.
//
// The function follows Temporal's rules for workflow code. Its context is
// cancelled when the run is, when a sibling fails and at the step's timeout.
// The Output that it returns beside an error is kept.
func NewKind[C any](name string, run func(workflow.Context, Handle, C) (Output, error)) Kind {
	return Kind{
		name:      name,
		newConfig: func() any { return new(C) },
		run: func(ctx workflow.Context, h Handle, encoded json.RawMessage) (Output, error) {
			var config C
			if err := json.Unmarshal(encoded, &config); err != nil {
				return Output{}, errors.New("the stored config cannot be read: " + err.Error())
			}
			return run(ctx, h, config)
		},
	}
}

// With gives the kind with the activities that its workflow function calls.
func (k Kind) With(activities ...AnyActivity) Kind {
	k.activities = slices.Concat(k.activities, activities)
	return k
}

// Traits say what the steps of a kind do.
type Traits = result.Traits

// WithTraits gives the kind with its traits.
func (k Kind) WithTraits(traits Traits) Kind {
	k.traits = traits
	return k
}

// Traits gives what [Kind.WithTraits] set.
func (k Kind) Traits() Traits { return k.traits }

// Activities lists what [Kind.With] added.
func (k Kind) Activities() []AnyActivity { return slices.Clone(k.activities) }

// Name is the kind's key in a test file.
func (k Kind) Name() string { return k.name }

// NewConfig returns a pointer to an empty config of the kind.
func (k Kind) NewConfig() any { return k.newConfig() }

// Run decodes a config and calls the kind's workflow function.
func (k Kind) Run(ctx workflow.Context, h Handle, config json.RawMessage) (Output, error) {
	return k.run(ctx, h, config)
}

// Output is what a step gives to the result. It passes through workflow
// histories, so it must stay small: series and logs belong in the store.
type Output struct {
	Metrics     map[string]any      `json:"metrics,omitempty"`
	Errors      map[string]int64    `json:"errors,omitempty"`
	Rounds      []result.Round      `json:"rounds,omitempty"`
	PerfMetrics []result.PerfMetric `json:"perf_metrics,omitempty"`
	Nodes       []result.Node       `json:"nodes,omitempty"`
	Note        string              `json:"note,omitempty"`
	// ErrorExamples has the text of one error for each cause in Errors.
	ErrorExamples map[string]string `json:"error_examples,omitempty"`
	// Trials are those of a search for a rate.
	Trials []result.Trial `json:"trials,omitempty"`
	// Artifacts are the files that the step has stored.
	Artifacts []result.Artifact `json:"artifacts,omitempty"`
	// Background says that the step has left a process running, which ends with the attempt.
	Background bool `json:"background,omitempty"`
	// EndedAt is when the work ended, if a worker may have learnt of it only later.
	// A step that runs until this one ends then.
	EndedAt time.Time `json:"ended_at,omitzero"`
	// Segments are set by a step that went on after a retry.
	Segments []result.Segment `json:"segments,omitempty"`
	// Faults and MissedFaults are the step's latest, with its id as their Step.
	Faults       []result.Fault       `json:"faults,omitempty"`
	MissedFaults []result.MissedFault `json:"missed_faults,omitempty"`
	// Environment is added to the run's: the versions of the tools that ran.
	Environment map[string]string `json:"environment,omitempty"`
}

// Handle connects a running step with its run. Only longhaul implements it, and
// it may gain methods.
type Handle interface {
	// ID is the step's id.
	ID() string
	// Timeout is the step's, or zero if it has none.
	Timeout() Duration
	// Env describes the run.
	Env() Env
	// Report offers the figures so far for result.json. Reports are thinned out
	// as the step grows old, to bound the run's history.
	Report(ctx workflow.Context, sofar Output)
	// ReportNow is Report for figures that are seldom and must not be thinned out.
	ReportNow(ctx workflow.Context, sofar Output)
	// Finishing says whether an open-ended step has been told to end, by
	// `longhaul finish` or by the end of the sibling that it runs until. Wait
	// for it with workflow.Await.
	Finishing() bool
	// FinishAt is when that sibling ended, or zero.
	FinishAt() time.Time
	// ContinueAsNew gives the error to return for a fresh history.
	ContinueAsNew(ctx workflow.Context, state any) error
	// Resume decodes the state given to ContinueAsNew. On the step's first
	// execution it leaves state alone.
	Resume(state any) error
	// CallActivity is [Activity.Call] without its types.
	CallActivity(ctx workflow.Context, name string, in, out any) error
}

var kindName = regexp.MustCompile(`^[a-z][a-z0-9_]*$`)

// reserved are the keys that stand beside a kind in a test file, and the group.
var reserved = []string{"id", "timeout", "setup", "parallel", "sequence"}

// reservedFaults are the fields of a [Fault].
var reservedFaults = []string{FaultKill, FaultFreeze, FaultDrain, FaultPartition, "own", "upgrade"}

// Registry is the set of kinds that test files may use.
type Registry struct {
	kinds, faults []Kind
}

// NewRegistry fails if a name is malformed, reserved or given twice.
func NewRegistry(kinds ...Kind) (*Registry, error) {
	r := &Registry{}
	for _, kind := range kinds {
		if _, taken := r.Fault(kind.name); kind.isFault && (taken || !kindName.MatchString(kind.name) || slices.Contains(reservedFaults, kind.name)) {
			return nil, fmt.Errorf("%q cannot name a fault: use lower case and underscores, each name once, and none of %v", kind.name, reservedFaults)
		} else if kind.isFault {
			r.faults = append(r.faults, kind)
			continue
		}
		if !kindName.MatchString(kind.name) || slices.Contains(reserved, kind.name) {
			return nil, fmt.Errorf("%q cannot name a step kind: use lower case and underscores, and none of %v", kind.name, reserved)
		}
		if _, taken := r.Lookup(kind.name); taken {
			return nil, fmt.Errorf("the step kind %q is registered twice", kind.name)
		}
		names := map[string]bool{}
		for _, activity := range kind.activities {
			if !kindName.MatchString(activity.Name()) || names[activity.Name()] {
				return nil, fmt.Errorf("%q cannot name an activity of %s: use lower case and underscores, and each name once", activity.Name(), kind.name)
			}
			names[activity.Name()] = true
		}
		r.kinds = append(r.kinds, kind)
	}
	return r, nil
}

// Lookup finds a kind by name.
func (r *Registry) Lookup(name string) (Kind, bool) { return find(r.kinds, name) }

// Fault finds a fault by name. The receiver may be nil.
func (r *Registry) Fault(name string) (Kind, bool) { return find(r.Faults(), name) }

// Faults lists what [NewFault] made. The receiver may be nil.
func (r *Registry) Faults() []Kind {
	if r == nil {
		return nil
	}
	return slices.Clone(r.faults)
}

func find(kinds []Kind, name string) (Kind, bool) {
	i := slices.IndexFunc(kinds, func(k Kind) bool { return k.name == name })
	if i < 0 {
		return Kind{}, false
	}
	return kinds[i], true
}

// Kinds lists the kinds in the order of their registration.
func (r *Registry) Kinds() []Kind { return slices.Clone(r.kinds) }

// Env describes the run that a step belongs to.
type Env struct {
	RunID   string `json:"run_id"`
	Attempt int    `json:"attempt"`
	// Execution is Temporal's run id of the workflow that began the attempt.
	Execution string `json:"execution,omitempty"`
	// Results is the location of the store.
	Results string `json:"results" policy:"store"`
	// MachineQueue is the task queue of the machine that holds the run's
	// processes and its Workspace.
	MachineQueue string `json:"machine_queue"`
	// Patience is how long that queue may go unpolled. Zero means the default.
	Patience Duration `json:"patience,omitempty"`
	// Workspace is the run's private folder on that machine. It is removed at the end.
	Workspace string `json:"workspace"`
	// Reused says that it is an earlier attempt's, with the cluster that --keep left.
	Reused bool `json:"reused,omitempty"`
	// Dir is the folder of the test file, if that lies on the same machine.
	Dir string `json:"dir,omitempty"`
	// Deadline is when the run's processes stop by themselves. It is zero for an
	// open-ended run with no timeout.
	Deadline time.Time `json:"deadline,omitzero"`
	// Kubernetes is nil in a test that does not use it.
	Kubernetes *Kubernetes `json:"kubernetes,omitempty"`
	// ServeURL and DashboardURL are empty in a test with no cluster.
	ServeURL     string `json:"serve_url,omitempty"`
	DashboardURL string `json:"dashboard_url,omitempty"`
}

// Failed returns the error that blames the product under test: the run ends as
// `failed`. Return it from a step's workflow function or from an activity,
// which is then not retried.
func Failed(format string, args ...any) error {
	return verdict.New(result.ExitStepFailed, fmt.Sprintf(format, args...))
}

// InfraError is like [Failed], but blames the infrastructure. Pipelines retry
// these runs, so use it only on evidence from outside the product. An error of
// any other type ends the run as `error`.
func InfraError(format string, args ...any) error {
	return verdict.New(result.ExitInfra, fmt.Sprintf(format, args...))
}
