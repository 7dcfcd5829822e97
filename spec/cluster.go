package spec

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/wire"
)

var rayVersion = regexp.MustCompile(`^\d+\.\d+[0-9A-Za-z.]*$`)

func (r *resolver) resolveCluster(n *node) {
	if n.absent() {
		return
	}
	// `cluster: local` and `local:` with no fields take every default.
	local := &wire.LocalCluster{Nodes: 1, CPUs: 8, ObjectStoreMB: 100}
	r.plan.Cluster = &wire.Cluster{Local: local}
	if n.text == "local" {
		n = &node{kind: mapping, line: n.line}
	} else if n.kind != mapping || len(n.keys) != 1 || n.keys[0].text != "local" {
		r.errorf(n, "cluster takes one kind, and local is the only one available")
		return
	}
	fields := cmp.Or(n.get("local"), n)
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
