package step

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/distribution/reference"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"
)

// Kubernetes is the cluster that a run was pinned to when it started.
type Kubernetes struct {
	// Kubeconfig is empty for the worker's default files, and Context also for the
	// service account of the worker's pod.
	Kubeconfig string `json:"kubeconfig,omitempty" policy:"kubeconfig"`
	Context    string `json:"context,omitempty"`
	// Server and Authority, a digest of its CA, identify the cluster. Server is empty
	// if the worker knew of none.
	Server    string `json:"server"`
	Authority string `json:"authority,omitempty"`
	Namespace string `json:"namespace" policy:"namespace"`
	// Name starts the names of the run's objects, and is their label longhaul/run.
	Name string `json:"name"`
}

// Pod is what a pod asks of Kubernetes' scheduler.
type Pod struct {
	// Requests are the container's resource requests, such as `{cpu: 2, memory: 4Gi}`. Of a resource with
	// neither a request nor a limit, it asks for a tenth of a core, and for 256Mi or as a Ray node for 1Gi
	// and its object store.
	Requests map[string]string `json:"requests,omitempty"`
	// Limits are its resource limits.
	Limits map[string]string `json:"limits,omitempty"`
	// NodeSelector has the labels that the pod's node must have. Redis and a load's pods take the
	// cluster's.
	NodeSelector map[string]string `json:"node_selector,omitempty"`
	// Tolerations are the taints that the pod accepts. Redis and a load's pods take the cluster's.
	Tolerations []Toleration `json:"tolerations,omitempty"`
}

// Toleration is spelled as in Kubernetes.
type Toleration struct {
	// Key is the taint's key.
	Key string `json:"key,omitempty"`
	// Operator is `Equal` or `Exists`.
	Operator string `json:"operator,omitempty"`
	// Value is the taint's value.
	Value string `json:"value,omitempty"`
	// Effect is `NoSchedule`, `PreferNoSchedule` or `NoExecute`.
	Effect string `json:"effect,omitempty"`
	// Seconds is how long the pod stays on a node with a `NoExecute` taint.
	Seconds *int64 `json:"tolerationSeconds,omitempty"`
}

// Problems lists what Kubernetes would refuse.
func (p Pod) Problems() []Problem {
	var o Outline
	for field, amounts := range map[string]map[string]string{"requests": p.Requests, "limits": p.Limits} {
		for _, name := range slices.Sorted(maps.Keys(amounts)) {
			amount, err := resource.ParseQuantity(amounts[name])
			o.Require(amounts[name] == "" || err == nil && amount.Sign() >= 0, field, "%s: %q is not a quantity, like 2, 500m or 4Gi", name, amounts[name])
		}
	}
	for _, key := range slices.Sorted(maps.Keys(p.NodeSelector)) {
		wrong := append(validation.IsQualifiedName(key), validation.IsValidLabelValue(p.NodeSelector[key])...)
		o.Require(len(wrong) == 0, "node_selector", "%s: %q is not a label", key, p.NodeSelector[key])
	}
	for _, t := range p.Tolerations {
		o.Require(slices.Contains([]string{"", "Equal", "Exists"}, t.Operator), "tolerations", "the operator is Equal or Exists, not %q", t.Operator)
		o.Require(slices.Contains([]string{"", "NoSchedule", "PreferNoSchedule", "NoExecute"}, t.Effect), "tolerations",
			"the effect is NoSchedule, PreferNoSchedule or NoExecute, not %q", t.Effect)
	}
	slices.SortStableFunc(o.Problems, func(a, b Problem) int { return strings.Compare(a.Field, b.Field) })
	return o.Problems
}

// Image is a field that names a container image.
type Image string

// UnmarshalText refuses what no registry could hold.
func (i *Image) UnmarshalText(text []byte) error {
	name := strings.TrimSpace(string(text))
	if _, err := reference.ParseNormalizedNamed(name); err != nil && name != "" {
		return fmt.Errorf("%q is not an image: %w", name, err)
	}
	*i = Image(name)
	return nil
}

// Namespace is a field that names a Kubernetes namespace.
type Namespace string

// UnmarshalText refuses a name that Kubernetes would.
func (n *Namespace) UnmarshalText(text []byte) error {
	if len(text) > 0 && len(validation.IsDNS1123Label(string(text))) > 0 {
		return fmt.Errorf("%q is not an allowed namespace: use up to 63 lower-case letters, digits and hyphens", text)
	}
	*n = Namespace(text)
	return nil
}
