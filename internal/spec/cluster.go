package spec

import (
	"reflect"
	"regexp"
	"slices"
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

var (
	rayVersion  = regexp.MustCompile(`^\d+\.\d+[0-9A-Za-z.]*$`)
	packageName = regexp.MustCompile(`^[A-Za-z0-9][\w.,*<>=!~\[\] -]*$`)
)

func (r *resolver) resolveCluster(n *node, req protocol.Request) {
	var chosen map[string]string
	if n != nil {
		if n = r.fill(n, "cluster", reflect.TypeFor[any]()); n == nil {
			return
		}
	}
	if file := req.Cluster; file != nil {
		chosen = r.chosenBuild(n)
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
	key := n.keys[0]
	s := section{r, key, n.items[0]}
	if kind, known := fieldsOf(reflect.TypeFor[clusterKinds]())[key.text]; known && len(chosen) > 0 {
		s.fields = s.keepBuild(chosen, fieldNames(kind.Type))
	}
	switch protocol.ClusterKind(key.text) {
	case protocol.KindLocal:
		s.resolveLocal()
	case protocol.KindKubeRay:
		s.resolveKubeRay(req)
	case protocol.KindAttach:
		s.resolveAttach()
	default:
		r.errorf(key, "unknown kind of cluster %s: %s", key.text, suggest.Hint(key.text, fieldNames(reflect.TypeFor[clusterKinds]())))
	}
}

// checkNeeds reports what a step needs and the cluster lacks.
func (s section) checkNeeds(o step.Outline) {
	cluster, cpus := s.plan.Cluster, 0
	switch {
	case (o.NeedsKubeRay || o.NeedsRayService) && (cluster == nil || cluster.KubeRay == nil && cluster.Kind() != protocol.KindNone):
		s.require(false, "", "needs a kuberay cluster, as it is written")
	case o.NeedsCluster && cluster == nil:
		s.require(false, "", "needs a cluster, and the test has none")
	case cluster == nil || s.grown:
	case cluster.Local != nil && cluster.Local.Head != nil:
		cpus = *cluster.Local.Head.CPUs
		for _, group := range cluster.Local.WorkerGroups {
			cpus += group.MaxWorkers * *group.CPUs
		}
	case cluster.Local != nil:
		cpus = cluster.Local.Nodes * cluster.Local.CPUs
	case cluster.KubeRay != nil && cluster.KubeRay.Manifest == "" && !cluster.KubeRay.Autoscaler:
		cpus = *cluster.KubeRay.Head.CPUs
		for _, group := range cluster.KubeRay.WorkerGroups {
			cpus += *group.Workers * *group.CPUs
		}
	}
	s.checkInjections(o.Injects)
	s.noteFilters(o.Filters)
	s.grown = s.grown || o.Grows
	s.require(cpus <= 0 || o.CPUs <= cpus, "", "needs %d CPUs, and the cluster has %d", o.CPUs, cpus)
}

func (s section) resolveAttach() {
	attach := &protocol.AttachCluster{CoolDown: step.Duration(time.Minute)}
	s.plan.Cluster.Attach = attach
	if !s.decode(s.fields, "attach", attach) {
		return
	}
	if attach.Address != "" && !strings.Contains(attach.Address, "://") && attach.Address != "auto" {
		attach.Address = "http://" + attach.Address
	}
	attach.Address, attach.ServeURL = strings.TrimRight(attach.Address, "/"), strings.TrimRight(attach.ServeURL, "/")
	isHTTP, err := strings.HasPrefix(attach.Address, "http"), s.checkURL(attach.Address)
	s.require(isHTTP, "address", "needs the URL of Ray's dashboard, like http://head:8265")
	s.require(!isHTTP || err == nil, "address", "%v", err)
	isWhole := s.checkURL(attach.ServeURL) == nil && !strings.HasPrefix(attach.ServeURL, "/")
	s.require(isWhole, "serve_url", "needs a whole URL with no password, like http://head:8000")
	s.require(attach.CoolDown <= step.Duration(10*time.Minute), "cool_down", "is at most 10m")
	allowed := []string{step.TargetProxy, step.TargetController, step.TargetNode, step.TargetGCS, protocol.OtherPeoples}
	for _, target := range attach.AllowFaults {
		s.require(slices.Contains(allowed, target), "allow_faults", "%s: %s", target, suggest.Hint(target, allowed))
	}
	s.checkHeaders(attach.Headers)
}

func (s section) checkHeaders(headers map[string]step.Header) {
	for _, header := range (step.Request{Headers: headers}).HeaderLines() {
		s.require(httpguts.ValidHeaderFieldName(header.Name) && httpguts.ValidHeaderFieldValue(header.Text),
			"headers", "%q is no header name, or its value has a line break", header.Name)
	}
}
