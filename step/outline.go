package step

import (
	"fmt"
	"strconv"
	"time"
)

// Outliner is a config that can check itself before a run starts. Outline may
// also fill in the config's defaults.
type Outliner interface {
	Outline(o *Outline)
}

// Outline is what a config says about its step. A config that is no Outliner
// has the zero Outline, with AnyMetrics set.
type Outline struct {
	// Given and ReadFile come from longhaul. Given has the fields to which the test
	// file gives a value, so that a 0 is not mistaken for a default. ReadFile reads
	// a file that the config names.
	Given    map[string]bool
	ReadFile func(Path) ([]byte, error)

	// Size also comes from longhaul: the name of the test's size, if it has one.
	Size string

	// Setup marks a step that prepares for the measurements after it.
	Setup bool
	// Metrics are the names that gates may use.
	Metrics []string
	// AnyMetrics says that the names are known only once the step has run.
	AnyMetrics bool
	// CheckMetric, beside AnyMetrics, may refuse the path of a metric that a gate reads. Optional
	// says that the gate has a default for it.
	CheckMetric func(stepID string, path []string, optional bool) error
	// DefaultGates apply without being in the test file.
	DefaultGates []DefaultGate
	// Guards are short for DefaultGates that have no Reason and are all replaced by Guarded.
	Guards, Guarded []string
	// Timeout applies if the test file gives the step none. Zero means one hour.
	Timeout time.Duration
	// Duration is how long the step is planned to take, if that is known.
	Duration Duration
	// Until names the sibling whose end ends this step.
	Until string
	// After points to the config's list of the siblings whose series must begin first. longhaul
	// checks the list, and fills a nil one with all that have a series.
	After *[]string
	// Skip is the start of the step's series that is not measured.
	Skip Duration
	// NeedsCluster says that the step cannot run in a test with no cluster.
	NeedsCluster bool
	// NeedsKubernetes has the run pinned to a Kubernetes cluster: see [Env].
	// NeedsKubeRay also says that the test's cluster must be a kuberay one.
	NeedsKubernetes, NeedsKubeRay bool
	// NeedsRayService says that the test's cluster must be a kuberay one, and a RayService.
	NeedsRayService bool
	// Conditions are the config's own expressions, by their fields. longhaul checks them as gates that call the step `this`.
	Conditions map[string]string
	// Filters say what to ship of the config's folders.
	Filters map[Path]Filter
	// Injects lists the built-in faults that the cluster must allow.
	Injects []Injection
	// Permissions are checked in Kubernetes before anything is made there.
	Permissions []Permission
	// Deploys says that it deploys to Serve. With NeedsKubeRay, it deploys the cluster's own manifest.
	Deploys bool
	// Images are pulled, and pinned to their digests, before the cluster starts.
	Images []Image
	// CPUs is how many of the cluster's logical CPUs the step needs, if that is known.
	CPUs int
	// Grows says that the step adds to the cluster's CPUs.
	Grows bool
	// Tools are the programs to find or install before the cluster starts.
	Tools []string
	// Problems make the test file invalid.
	Problems []Problem
}

// Permission is what a step must be allowed to do in Kubernetes.
type Permission struct {
	// Namespace defaults to the run's.
	Namespace Namespace `json:"namespace,omitempty"`
	// Resource is as RBAC names it, and Verbs are parted by spaces.
	Resource string `json:"resource"`
	Verbs    string `json:"verbs"`
}

// DefaultGate is a gate that a kind gives each of its steps.
type DefaultGate struct {
	// Expr is a comparison that calls the step `this`.
	Expr string
	// Reason words its failure, with {value} and {limit} for the two sides.
	Reason string
	// ReplacedBy are metrics. A gate of the test's own on any of them takes this one's place.
	ReplacedBy []string
	// Inconclusive says that a failure shows too little evidence, and no fault of the product.
	Inconclusive bool
}

// Problem is something wrong with a config.
type Problem struct {
	// Field locates the line. It is empty for the config as a whole.
	Field   string
	Message string
}

// Require adds a Problem unless ok.
func (o *Outline) Require(ok bool, field, format string, args ...any) {
	if !ok {
		o.Problems = append(o.Problems, Problem{Field: field, Message: fmt.Sprintf(format, args...)})
	}
}

// within checks a number that the test file gives.
func within[N int | float64](o *Outline, field string, value, least, most N) {
	text := func(n N) string { return strconv.FormatFloat(float64(n), 'f', -1, 64) }
	o.Require(!o.Given[field] || value >= least && value <= most, field, "must be from %s to %s", text(least), text(most))
}
