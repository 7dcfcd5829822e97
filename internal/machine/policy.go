package machine

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// Policy is what a worker refuses to do. Even the zero Policy refuses an input
// that leads out of its run's folder.
type Policy struct {
	// RefuseCode refuses all that gives a test the worker's own rights: its code, its
	// choice of the worker's files, and the worker's environment apart from Variables.
	RefuseCode bool
	Variables  []string
	// Namespaces and Stores are the only ones allowed, unless they are empty.
	Namespaces, Stores []string
	// Kinds decode the configs in a plan.
	Kinds *step.Registry
}

// Permit says why a run is refused, before anything of it is stored.
func (p Policy) Permit(plan protocol.Plan, env step.Env) error { return p.PermitInput(plan, env) }

// PermitInput says why an activity is refused. Whoever can reach Temporal can give any
// activity any input, so that a plan was permitted proves nothing about it.
func (p Policy) PermitInput(input ...any) error {
	var reasons []string
	for _, value := range input {
		inspect(value, p.Kinds, func(stepID string, part any) {
			reason := p.objection(part)
			if reason != "" && stepID != "" {
				reason += ", in the step " + stepID
			}
			if reason != "" && !slices.Contains(reasons, reason) {
				reasons = append(reasons, reason)
			}
		})
	}
	if len(reasons) == 0 {
		return nil
	}
	return verdict.New(result.ExitUsage, "the worker refuses "+strings.Join(reasons, "; "))
}

// rayVariables hold what Ray's own client sends to any cluster, without being asked to.
var rayVariables = []string{"RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH", "RAY_JOB_HEADERS"}

// withheld gives those of them that must go to no address that a test names.
func (p Policy) withheld() []string {
	return slices.DeleteFunc(slices.Clone(rayVariables), func(name string) bool { return !p.RefuseCode || slices.Contains(p.Variables, name) })
}

// objection names what is refused in one part of an input, or is empty.
func (p Policy) objection(part any) string {
	if what, ok := part.(unchecked); ok {
		return string(what)
	}
	if reason := wayOut(part); reason != "" {
		return reason
	}
	if reason := p.ownRights(part); p.RefuseCode && reason != "" {
		return reason
	}
	if reason := p.otherNamespace(part); len(p.Namespaces) > 0 && reason != "" {
		return reason + " (it may use " + strings.Join(p.Namespaces, ", ") + ")"
	}
	if location, ok := part.(storeLocation); ok && location != "" && len(p.Stores) > 0 && !slices.ContainsFunc(p.Stores, location.is) {
		return "the store " + string(location) + " (it may use " + strings.Join(p.Stores, ", ") + ")"
	}
	return ""
}

// wayOut finds what would be a path outside the run's folder, in the workspace or the store.
func wayOut(part any) string {
	switch v := part.(type) {
	case step.Path:
		if v != "" && !filepath.IsLocal(string(v)) {
			return "the path " + string(v) + ", which is outside the run's folder"
		}
	case stepID:
		if strings.Contains(string(v), "/") || strings.HasPrefix(string(v), ".") {
			return "the step id " + string(v) + ", which is a path"
		}
	case step.Env:
		// What lies beside the workspaces has such a name. Host.Workspace checks the rest.
		if v.Workspace != "" && (strings.HasPrefix(filepath.Base(v.Workspace), ".") || v.Workspace != filepath.Clean(v.Workspace)) {
			return "the workspace " + v.Workspace + ", which is no run's"
		}
	}
	return ""
}

func (p Policy) ownRights(part any) string {
	switch v := part.(type) {
	case step.Kind:
		if v.Traits().RunsCode {
			return "a " + v.Name()
		}
	case step.Command: // The input of its activity, which does not name the kind.
		return "a command"
	case protocol.Cluster:
		// Only the kinds that are known to run elsewhere are let through.
		if v.KubeRay, v.Attach = nil, nil; v != (protocol.Cluster{}) {
			return "a local cluster"
		}
	case step.Load:
		if v.On != "pod" && (v.Locustfile != "" || v.WorkingDir != "") {
			return "a locustfile without `on: pod`"
		}
	case step.Spread:
		if v.Binary != "" {
			return "a binary from its machine"
		}
	case kubeconfig:
		if v != "" {
			return "a kubeconfig of the test's choice, which can name a program to run"
		}
	case protocol.KubeRayCluster:
		if v.InstallOperator != "" && v.InstallOperator != "true" && v.OperatorFile == "" {
			return "install_operator from a URL, for which it would run git and kustomize"
		}
	case variable:
		if v != "" && !slices.Contains(p.Variables, string(v)) {
			return "to give a test its variable " + string(v)
		}
	}
	return ""
}

// otherNamespace passes over an empty name, where that leads nowhere: a run's pin
// has the one that it stands for.
func (p Policy) otherNamespace(part any) string {
	switch v := part.(type) {
	case step.Namespace:
		if v != "" && !slices.Contains(p.Namespaces, string(v)) {
			return "the namespace " + string(v)
		}
	case step.KillPods:
		if v.Selector != nil && v.Namespace == "" {
			return "a selector for all namespaces"
		}
	case protocol.KubeRayCluster:
		if v.InstallOperator != "" {
			return "install_operator, which changes the whole cluster"
		}
	}
	return ""
}

// is compares whole locations: what lies within a store is its runs', and is no store.
func (l storeLocation) is(other string) bool {
	return strings.TrimRight(string(l), "/") == strings.TrimRight(other, "/")
}
