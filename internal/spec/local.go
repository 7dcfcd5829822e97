package spec

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/protocol"
)

const mostLocalNodes = 256

func (s section) resolveLocal() {
	local := &protocol.LocalCluster{Nodes: 1, CPUs: 8, ObjectStoreMB: 100}
	s.plan.Cluster.Local = local
	s.decode(s.fields, "local", local)
	s.require(local.Nodes >= 1 && local.Nodes <= mostLocalNodes, "nodes", "must be from 1 to %d", mostLocalNodes)
	s.require(local.MaxNodes == 0 || local.MaxNodes >= local.Nodes && local.MaxNodes <= mostLocalNodes, "max_nodes", "must be from nodes to %d", mostLocalNodes)
	s.require(local.CPUs >= 1, "cpus", "must be 1 or more")
	s.require(local.ObjectStoreMB >= 75, "object_store_mb", "Ray needs at least 75")
	s.require(local.RayVersion == "" || rayVersion.MatchString(local.RayVersion), "ray_version", "must be a version, like 2.54.0")
	s.askFor(local.RayVersion, "")
	for _, amount := range local.Resources {
		s.require(amount >= 0, "resources", "cannot be negative")
	}
	for name := range local.Env {
		s.require(name != "" && !strings.Contains(name, "="), "env", "has a name that no variable can have")
	}
	for _, name := range local.Packages {
		s.require(packageName.MatchString(name), "packages", "%q is no package: write numpy or numpy==2.2.6", name)
	}
	if local.Head != nil || len(local.WorkerGroups) > 0 {
		s.resolveShape(local)
	}
}

// resolveShape leaves the head and every group whole, and counts their nodes.
func (s section) resolveShape(local *protocol.LocalCluster) {
	for _, field := range []string{"nodes", "max_nodes"} {
		s.require(!s.given["local."+field], field, "cannot stand beside head or worker_groups: give each group its workers")
	}
	complete := func(field string, n *protocol.LocalNode) {
		n.CPUs, n.ObjectStoreMB = cmp.Or(n.CPUs, &local.CPUs), cmp.Or(n.ObjectStoreMB, local.ObjectStoreMB)
		s.require(*n.CPUs >= 0 && *n.CPUs <= 4096 && n.ObjectStoreMB >= 75, field, "a node has from 0 to 4096 cpus, and an object store of at least 75 MB")
		for name, amount := range n.Resources {
			s.require(amount >= 0, field, "the resource %s cannot be negative", name)
		}
	}
	local.Head, local.MaxNodes = cmp.Or(local.Head, &protocol.LocalNode{}), 1
	complete("head", local.Head)
	for i := range local.WorkerGroups {
		group := &local.WorkerGroups[i]
		group.Name, group.Workers = cmp.Or(group.Name, fmt.Sprint("group-", i+1)), cmp.Or(group.Workers, new(1))
		group.MaxWorkers = cmp.Or(group.MaxWorkers, *group.Workers)
		s.require(*group.Workers >= 0 && group.MaxWorkers >= *group.Workers, "worker_groups", "workers must be from 0 to max_workers")
		complete("worker_groups", &group.LocalNode)
		local.Nodes, local.MaxNodes = local.Nodes+*group.Workers, local.MaxNodes+group.MaxWorkers
	}
	s.require(local.MaxNodes <= mostLocalNodes, "worker_groups", "a local cluster has at most %d nodes, and this has %d", mostLocalNodes, local.MaxNodes)
}
