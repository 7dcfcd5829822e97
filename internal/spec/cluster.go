package spec

import (
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/longhaul-tests/longhaul/internal/base/suggest"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/step"
)

// clusterKinds has the fields of each kind of cluster in a test file.
type clusterKinds struct {
	Local   protocol.LocalCluster  `json:"local"`
	Attach  protocol.AttachCluster `json:"attach"`
	KubeRay protocol.KubeRayFields `json:"kuberay"`
}

var rayVersion = regexp.MustCompile(`^\d+\.\d+[0-9A-Za-z.]*$`)

func (r *resolver) resolveCluster(n *node, req protocol.Request) {
	if file := req.Cluster; file != nil {
		r.reading = file.Name
		defer func() { r.reading = "" }()
		if n = r.parse(file.Source); n == nil {
			r.plan.Cluster = &protocol.Cluster{}
		} else if len(n.keys) == 1 && n.keys[0].text == "cluster" {
			n = n.items[0]
		}
	}
	if n.absent() {
		return
	}
	// A kind with no fields, as in `cluster: local`, takes every default.
	if n.kind == scalar {
		n = &node{kind: mapping, line: n.line, keys: []*node{n}, items: []*node{{line: n.line}}}
	}
	r.plan.Cluster = &protocol.Cluster{} // Even if it stays empty, the steps get no errors for the lack of one.
	if len(n.keys) != 1 {
		r.errorf(n, "cluster takes one kind: local, attach or kuberay, with its fields indented under it")
		return
	}
	switch key, fields := n.keys[0], n.items[0]; protocol.ClusterKind(key.text) {
	case protocol.KindLocal:
		r.resolveLocal(key, fields)
	case protocol.KindKubeRay:
		r.resolveKubeRay(key, fields, req)
	case protocol.KindAttach:
		r.resolveAttach(key, fields)
	default:
		r.errorf(key, "unknown kind of cluster %s: %s", key.text, suggest.Hint(key.text, fieldNames(reflect.TypeFor[clusterKinds]())))
	}
}

// checkNeeds reports what a step needs and the cluster lacks.
func (r *resolver) checkNeeds(o step.Outline, report func(field, message string)) {
	cluster, cpus := r.plan.Cluster, 0
	switch {
	case o.NeedsKubeRay && (cluster == nil || cluster.KubeRay == nil && cluster.Kind() != protocol.KindNone):
		report("", "needs a kuberay cluster, as it is written")
	case o.NeedsCluster && cluster == nil:
		report("", "needs a cluster, and the test has none")
	case cluster == nil || r.grown:
	case cluster.Local != nil:
		cpus = cluster.Local.Nodes * cluster.Local.CPUs
	case cluster.KubeRay != nil && cluster.KubeRay.Manifest == "" && !cluster.KubeRay.Autoscaler:
		cpus = *cluster.KubeRay.Head.CPUs
		for _, group := range cluster.KubeRay.WorkerGroups {
			cpus += *group.Workers * *group.CPUs
		}
	}
	r.grown = r.grown || o.Grows
	if cpus > 0 && o.CPUs > cpus {
		report("", fmt.Sprintf("needs %d CPUs, and the cluster has %d", o.CPUs, cpus))
	}
}

func (r *resolver) resolveLocal(key, fields *node) {
	local := &protocol.LocalCluster{Nodes: 1, CPUs: 8, ObjectStoreMB: 100}
	r.plan.Cluster = &protocol.Cluster{Local: local}
	r.decode(fields, "local", local)

	require := func(ok bool, field, message string) {
		if !ok {
			r.errorf(fields.keyOr(field, key), "local.%s: %s", field, message)
		}
	}
	require(local.Nodes >= 1 && local.Nodes <= 256, "nodes", "must be from 1 to 256")
	require(local.MaxNodes == 0 || local.MaxNodes >= local.Nodes && local.MaxNodes <= 256, "max_nodes", "must be from nodes to 256")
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

func (r *resolver) resolveAttach(key, fields *node) {
	attach := &protocol.AttachCluster{CoolDown: step.Duration(time.Minute)}
	r.plan.Cluster = &protocol.Cluster{Attach: attach}
	if !r.decode(fields, "attach", attach) {
		return
	}
	report := func(field, message string) { r.errorf(fields.keyOr(field, key), "attach.%s: %s", field, message) }
	if attach.Address != "" && !strings.Contains(attach.Address, "://") && attach.Address != "auto" {
		attach.Address = "http://" + attach.Address
	}
	attach.Address, attach.ServeURL = strings.TrimRight(attach.Address, "/"), strings.TrimRight(attach.ServeURL, "/")
	if !strings.HasPrefix(attach.Address, "http") {
		report("address", "needs the URL of Ray's dashboard, like http://head:8265")
	} else if err := r.checkURL(attach.Address); err != nil {
		report("address", err.Error())
	}
	if err := r.checkURL(attach.ServeURL); err != nil || strings.HasPrefix(attach.ServeURL, "/") {
		report("serve_url", "needs a whole URL with no password, like http://head:8000")
	}
	if attach.CoolDown > step.Duration(10*time.Minute) {
		report("cool_down", "is at most 10m")
	}
	for _, header := range (step.Request{Headers: attach.Headers}).HeaderLines() {
		if !httpguts.ValidHeaderFieldName(header.Name) || !httpguts.ValidHeaderFieldValue(header.Text) {
			report("headers", fmt.Sprintf("%q is no header name, or its value has a line break", header.Name))
		}
	}
}
