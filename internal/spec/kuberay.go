package spec

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/step"
)

// KustomizeOutput, within a folder, names the manifest that kustomize builds of it.
const KustomizeOutput = "longhaul-kustomized.yaml"

// longestStart leaves the activity that starts a cluster time to say why it did not.
const longestStart = step.Duration(45 * time.Minute)

// generatedFields describe the cluster that longhaul writes in the absence of a manifest.
var generatedFields = []string{
	"workers", "max_workers", "autoscaler", "worker_groups", "cpus", "resources", "labels", "object_store_mb", "requests", "limits", "head",
	"env", "service_account", "fault_tolerance", "redis_image",
}

// kubeRayResolver fills in the defaults of a kuberay cluster, and checks it.
type kubeRayResolver struct {
	section
	*protocol.KubeRayCluster
}

func (s section) resolveKubeRay(req protocol.Request) {
	k := kubeRayResolver{s, &protocol.KubeRayCluster{}}
	k.plan.Cluster.KubeRay, k.plan.Kubernetes = k.KubeRayCluster, true
	k.PullTimeout, k.ScheduleTimeout = step.Duration(protocol.DefaultPullTimeout), step.Duration(protocol.DefaultScheduleTimeout)
	k.StartTimeout = step.Duration(protocol.ClusterStartTimeout)
	k.decode(k.fields, "kuberay", &k.KubeRayFields)

	k.require(slices.Contains([]string{"", "Always", "IfNotPresent", "Never"}, k.PullPolicy), "image_pull_policy", "is Always, IfNotPresent or Never")
	for field, timeout := range map[string]step.Duration{"pull_timeout": k.PullTimeout, "schedule_timeout": k.ScheduleTimeout, "start_timeout": k.StartTimeout} {
		k.require(timeout > 0 && timeout <= longestStart, field, "must be above 0 and at most %s", longestStart)
	}
	dir := "."
	if req.Cluster != nil {
		dir = req.Cluster.Dir
	}
	k.resolveImage(req.RayImage)
	k.resolveOperator(dir)
	k.Serves = k.plan.Session // Its steps are not known yet.
	if k.Manifest == "" {
		k.resolveNodes()
		return
	}
	for _, field := range generatedFields {
		k.require(!k.given["kuberay."+field], field, "the manifest decides this")
	}
	k.checkPod("", k.Pod)
	k.Manifest = startingIn(dir, string(k.Manifest))
	written := k.Manifest
	if err := k.ship(&k.Manifest); err != nil {
		k.require(false, "manifest", "%v", err)
	} else if text, err := k.readFile(written); err != nil {
		k.require(false, "manifest", "%v", err)
	} else {
		var hasSecrets bool
		if k.Objects, hasSecrets = k.readManifest(string(written), text); hasSecrets {
			k.ManifestOrigin = string(written)
		}
	}
}

// startingIn makes a path in a cluster's own file relative to the test file.
func startingIn(dir, written string) step.Path {
	if path.IsAbs(written) {
		return step.Path(written)
	}
	return step.Path(path.Join(dir, written))
}

func (k kubeRayResolver) resolveOperator(dir string) {
	source := startingIn(dir, k.InstallOperator)
	switch strings.ToLower(k.InstallOperator) {
	case "", "false", "no":
		k.InstallOperator = ""
		return
	case "true", "yes":
		k.InstallOperator = "true"
		return
	}
	if strings.Contains(k.InstallOperator, "://") || strings.HasPrefix(k.InstallOperator, "github.com/") {
		authority, _, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(k.InstallOperator, "https://"), "http://"), "/")
		k.require(!strings.Contains(authority, "@"), "install_operator", "a password in a URL would be stored with the run")
		return
	}
	if f, err := k.files(string(source)); err == nil {
		if info, err := f.Stat(); err == nil && info.IsDir() {
			source = step.Path(path.Join(string(source), KustomizeOutput))
		}
		_ = f.Close()
	}
	err := k.ship(&source)
	k.require(err == nil, "install_operator", "%v", err)
	k.OperatorFile = string(source)
}

// resolveNodes leaves every group whole, so that nothing later needs a default.
func (k kubeRayResolver) resolveNodes() {
	k.require(k.Workers == nil && k.MaxWorkers == nil || len(k.WorkerGroups) == 0, "workers", "cannot stand beside worker_groups: give each group its own")
	defaults := k.RayNode
	defaults.CPUs, defaults.ObjectStoreMB = cmp.Or(defaults.CPUs, new(4)), cmp.Or(defaults.ObjectStoreMB, 100)
	k.checkNode("", defaults)
	k.checkNode("head", k.Head)
	for _, group := range k.WorkerGroups {
		k.checkNode("worker_groups", group.RayNode)
	}
	if len(k.WorkerGroups) == 0 {
		k.WorkerGroups = []protocol.WorkerGroup{{Name: "workers", Workers: k.Workers, MaxWorkers: k.MaxWorkers}}
	}
	names := map[string]bool{}
	for i := range k.WorkerGroups {
		group := &k.WorkerGroups[i]
		group.Name, group.Workers = cmp.Or(group.Name, fmt.Sprintf("group-%d", i+1)), cmp.Or(group.Workers, new(1))
		k.require(len(validation.IsDNS1123Label(group.Name)) == 0, "worker_groups", "%q cannot name a group: use lower-case letters, digits and hyphens", group.Name)
		k.require(!names[group.Name], "worker_groups", "two groups are named %s", group.Name)
		k.require(*group.Workers >= 0 && *group.Workers <= 10_000, "workers", "must be from 0 to 10000")
		k.require(group.MaxWorkers == nil || *group.MaxWorkers >= *group.Workers && *group.MaxWorkers <= 10_000, "max_workers", "must be from workers to 10000")
		names[group.Name], group.RayNode = true, overlay(defaults, group.RayNode)
	}
	defaults.CPUs, defaults.Resources, defaults.Labels = new(0), nil, nil
	k.Head = overlay(defaults, k.Head)
	// Redis and the pods of a load go where the cluster goes.
	k.Workers, k.MaxWorkers, k.RayNode = nil, nil, protocol.RayNode{Pod: step.Pod{NodeSelector: k.NodeSelector, Tolerations: k.Tolerations}}

	for name := range k.Env {
		k.require(len(validation.IsRelaxedEnvVarName(name)) == 0, "env", "%q cannot name a variable", name)
	}
	k.RedisImage = cmp.Or(k.RedisImage, "redis:7")
	if !k.FaultTolerance {
		k.RedisImage = ""
	}
}

func (k kubeRayResolver) checkNode(within string, n protocol.RayNode) {
	k.require(n.CPUs == nil || *n.CPUs >= 0, cmp.Or(within, "cpus"), "cpus cannot be negative")
	k.require(n.ObjectStoreMB == 0 || n.ObjectStoreMB >= 75, cmp.Or(within, "object_store_mb"), "Ray needs an object store of at least 75 MB")
	for _, name := range slices.Sorted(maps.Keys(n.Resources)) {
		k.require(n.Resources[name] >= 0, cmp.Or(within, "resources"), "the resource %s cannot be negative", name)
		k.require(!slices.Contains([]string{"cpu", "memory", "requests", "limits"}, strings.ToLower(name)), cmp.Or(within, "resources"),
			"resources are Ray's custom ones, and %s is not: use cpus, or requests and limits beside resources", name)
	}
	k.checkPod(within, n.Pod)
}

func (k kubeRayResolver) checkPod(within string, pod step.Pod) {
	for _, p := range pod.Problems() {
		k.require(false, cmp.Or(within, p.Field), "%s", p.Message)
	}
}

// overlay takes each field that own leaves out from defaults.
func overlay(defaults, own protocol.RayNode) protocol.RayNode {
	own.CPUs, own.ObjectStoreMB = cmp.Or(own.CPUs, defaults.CPUs), cmp.Or(own.ObjectStoreMB, defaults.ObjectStoreMB)
	if own.Resources == nil {
		own.Resources = defaults.Resources
	}
	if own.Labels == nil {
		own.Labels = defaults.Labels
	}
	if own.Requests == nil && own.Limits == nil {
		own.Requests, own.Limits = defaults.Requests, defaults.Limits
	}
	if own.NodeSelector == nil {
		own.NodeSelector = defaults.NodeSelector
	}
	if own.Tolerations == nil {
		own.Tolerations = defaults.Tolerations
	}
	return own
}

// noteServe makes the generated cluster a RayService once a step deploys.
func (s section) noteServe(o step.Outline) {
	if cluster := s.plan.KubeRay(); (o.Deploys || o.NeedsRayService) && cluster != nil {
		cluster.Serves = true
		isService := func(object map[string]any) bool { return object["kind"] == "RayService" }
		hasService := cluster.Manifest != "" && (cluster.Objects == nil || slices.ContainsFunc(cluster.Objects, isService))
		s.require(!o.NeedsKubeRay || hasService, "app", "needs a cluster with the manifest of a RayService")
		s.require(!o.NeedsRayService || hasService || cluster.Manifest == "", "image", "needs a RayService, and the manifest has a RayCluster")
	}
}
