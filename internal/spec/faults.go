package spec

import (
	"encoding/json"
	"slices"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/step"
)

// checkInjections reports the faults that the test's cluster cannot have.
func (s section) checkInjections(injections []step.Injection) {
	c := s.plan.Cluster
	if c.Kind() == protocol.KindNone {
		return
	}
	for _, i := range injections {
		require := func(ok bool, why string) { s.require(ok, "faults", "%s of the %s %s", i.Kind, i.Target, why) }
		ownRedis := c.Local != nil && c.Local.FaultTolerance || c.KubeRay != nil && c.KubeRay.FaultTolerance
		switch {
		case i.Kind == step.FaultPartition:
			require(c.KubeRay != nil, "needs a kuberay cluster")
			permission := step.Permission{Resource: "pods/ephemeralcontainers", Verbs: "patch"}
			if !slices.Contains(s.plan.Permissions, permission) {
				s.plan.Permissions = append(s.plan.Permissions, permission)
			}
		case i.Target == step.TargetRedis:
			require(ownRedis, "needs a local or kuberay cluster with fault_tolerance, whose Redis longhaul makes")
		case c.Attach != nil:
			require(i.Target == step.TargetReplica || i.Target == step.TargetWorker || slices.Contains(c.Attach.AllowFaults, i.Target),
				"would hit the cluster's other users too: allow that with attach.allow_faults: ["+i.Target+"]")
		case i.Target == step.TargetGCS:
			require(ownRedis || c.KubeRay.FaultTolerant(), "needs a cluster with fault_tolerance")
		case i.Target == step.TargetNode && c.Local != nil:
			require(c.Local.Nodes > 1 || s.grown, "needs a second node, since it never takes the head")
		}
	}
	if exec := (step.Permission{Resource: "pods/exec", Verbs: "create"}); len(injections) > 0 && c.KubeRay != nil && !slices.Contains(s.plan.Permissions, exec) {
		s.plan.Permissions = append(s.plan.Permissions, exec)
	}
}

// decodeOwnFault reads a fault of a team's own, which stands under its name where a built-in one would.
func (r *resolver) decodeOwnFault(kind step.Kind, key, n *node, into *step.Fault) bool {
	field, config := "faults."+kind.Name(), kind.NewConfig()
	if !r.decode(n, field, config) {
		return false
	}
	s := section{r, key, n}
	if outliner, ok := config.(step.Outliner); ok {
		o := step.Outline{Given: r.givenIn(field), ReadFile: r.readFile, Size: r.plan.Size}
		outliner.Outline(&o)
		for _, p := range o.Problems {
			s.require(false, p.Field, "%s", p.Message)
		}
	}
	s.checkReferences(config)
	s.require(into.Own == nil, "", "each item is one fault: start the next with a dash")
	encoded, err := json.Marshal(config)
	s.require(err == nil, "", "%v", err)
	into.Own = &step.OwnFault{Name: kind.Name(), Config: encoded}
	if reverter, ok := config.(step.Reverter); ok {
		into.Own.Lasts = reverter.Lasts()
	}
	return true
}
