package spec

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/wire"
	"github.com/longhaul-tests/longhaul/step"
)

var rayVersion = regexp.MustCompile(`^\d+\.\d+[0-9A-Za-z.]*$`)

func (r *resolver) resolveCluster(n *node, req wire.Request) {
	if n.absent() {
		return
	}
	// A kind with no fields, as in `cluster: local`, takes every default.
	if n.kind == scalar {
		n = &node{kind: mapping, line: n.line, keys: []*node{n}, items: []*node{{line: n.line}}}
	}
	switch {
	case len(n.keys) == 1 && n.keys[0].text == "local":
		r.resolveLocal(n)
	case len(n.keys) == 1 && n.keys[0].text == "kuberay":
		r.resolveKubeRay(n.keys[0], n.items[0], req)
	default:
		r.plan.Cluster = &wire.Cluster{} // The steps get no errors for the lack of one.
		r.errorf(n, "cluster takes one kind: local or kuberay")
	}
}

// checkNeeds reports what a step needs and the cluster lacks.
func (r *resolver) checkNeeds(o step.Outline, report func(field, message string)) {
	cluster, cpus := r.plan.Cluster, 0
	switch {
	case o.NeedsKubeRay && (cluster == nil || cluster.Local != nil):
		report("", "needs a kuberay cluster, as it is written")
	case o.NeedsCluster && cluster == nil:
		report("", "needs a cluster, and the test has none")
	case cluster == nil:
	case cluster.Local != nil:
		cpus = cluster.Local.Nodes * cluster.Local.CPUs
	case cluster.KubeRay != nil && cluster.KubeRay.Manifest == "":
		cpus = *cluster.KubeRay.Head.CPUs
		for _, group := range cluster.KubeRay.WorkerGroups {
			cpus += *group.Workers * *group.CPUs
		}
	}
	if cpus > 0 && o.CPUs > cpus {
		report("", fmt.Sprintf("needs %d CPUs, and the cluster has %d", o.CPUs, cpus))
	}
}

func (r *resolver) resolveLocal(n *node) {
	local := &wire.LocalCluster{Nodes: 1, CPUs: 8, ObjectStoreMB: 100}
	r.plan.Cluster = &wire.Cluster{Local: local}
	fields := n.get("local")
	r.decode(n.get("local"), "local", local)

	require := func(ok bool, field, message string) {
		if !ok {
			r.errorf(fields.keyOr(field, n), "local.%s: %s", field, message)
		}
	}
	require(local.Nodes >= 1 && local.Nodes <= 256, "nodes", "must be from 1 to 256")
	require(local.CPUs >= 1, "cpus", "must be 1 or more")
	require(local.ObjectStoreMB >= 75, "object_store_mb", "Ray needs at least 75")
	require(local.RayVersion == "" || rayVersion.MatchString(local.RayVersion), "ray_version", "must be a version, like 2.54.0")
	for _, amount := range local.Resources {
		require(amount >= 0, "resources", "cannot be negative")
	}
	for name := range local.Env {
		require(name != "" && !strings.Contains(name, "="), "env", "has a name that no variable can have")
	}
}
