package manifest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/step"
)

const (
	// CodeSuffix names the ConfigMap with the code of the apps, and CodeDir is its place in Ray's pods.
	CodeSuffix = "-code"
	CodeDir    = "/longhaul/code"
	// keepPrivate goes before the command that KubeRay writes. With this file in its
	// HOME, a head does not ask the clouds' metadata addresses where it is.
	keepPrivate = "(test -e ~/ray_bootstrap_config.yaml || echo '{}' > ~/ray_bootstrap_config.yaml; true)"
)

// noUsageReport has Ray keep its statistics. With the first alone, it still sends one report.
var noUsageReport = []corev1.EnvVar{
	{Name: "RAY_USAGE_STATS_ENABLED", Value: "0"},
	{Name: "RAY_USAGE_STATS_REPORT_URL", Value: "http://127.0.0.1:1/"},
}

// Cluster is the objects of a kuberay cluster.
type Cluster struct {
	// Support is what must be there before Ray, a RayService or a RayCluster.
	Support []*unstructured.Unstructured
	Ray     *unstructured.Unstructured
	// Image is the head's. Pulls has a pod for that and each other image to be pinned.
	Image step.Image
	Pulls map[step.Image]*corev1.Pod
	Endpoints
}

// Endpoints say how a cluster is reached.
type Endpoints struct {
	// Kind is RayService or RayCluster.
	Kind string `json:"kind"`
	// ServeURL holds within Kubernetes.
	ServeURL      string `json:"serve_url"`
	ServePort     int    `json:"serve_port"`
	DashboardPort int    `json:"dashboard_port"`
}

// Cluster gives the generated objects or the user's, as the run's own.
func (r Run) Cluster(c protocol.KubeRayCluster) Cluster {
	var objects []*unstructured.Unstructured
	for _, object := range c.Objects {
		objects = append(objects, Object(object))
	}
	if len(objects) == 0 {
		objects = r.generate(c)
	}
	cluster := Cluster{Pulls: map[step.Image]*corev1.Pod{}}
	for _, object := range objects {
		if kind := object.GetKind(); kind == "RayService" || kind == "RayCluster" {
			cluster.Ray, cluster.Kind = object, kind
		} else {
			cluster.Support = append(cluster.Support, object)
		}
	}
	renaming := r.renaming(cluster.Ray, cluster.Support)
	for _, object := range objects {
		renaming.apply("", object.Object)
		r.adopt(object)
	}
	cluster.Ray.SetName(r.Name)
	spec := section(cluster.Ray.Object, "spec")
	if cluster.Kind == "RayService" {
		spec = section(spec, "rayClusterConfig")
	}
	head := section(spec, "headGroupSpec")
	container := mappings(section(section(head, "template"), "spec"), "containers")[0]
	if c.Image != "" && (container["image"] != string(c.Image) || len(c.Objects) == 0) {
		version := RayVersionFor(cmp.Or(c.Build, protocol.BuildOfImage(c.Image).Release()), spec["authOptions"] != nil)
		if spec["rayVersion"] = version; version == "" {
			delete(spec, "rayVersion")
		}
	}
	for _, group := range append([]map[string]any{head}, mappings(spec, "workerGroupSpecs")...) {
		template := section(group, "template")
		image := r.adoptGroup(template, c)
		if spec["authOptions"] == nil {
			turnTokensOff(mappings(section(template, "spec"), "containers")[0])
		}
		cluster.Image = cmp.Or(cluster.Image, image)
		if image != "" && cluster.Pulls[image] == nil {
			cluster.Pulls[image] = r.pullPodLike(image, section(template, "spec"))
		}
	}
	if c.RedisImage != "" {
		cluster.Pulls[c.RedisImage] = r.PullPod(c.RedisImage)
	}
	if container["command"] == nil && container["args"] == nil {
		container["args"] = []any{keepPrivate}
	}
	cluster.locate(container)
	return cluster
}

// RayVersionFor gives the rayVersion for a new image, whose release may be unknown. KubeRay picks
// its probes by it, and those for an old or unknown version suit every Ray.
func RayVersionFor(release string, tokens bool) string {
	if release == "" && tokens {
		return "2.52.0" // KubeRay refuses tokens for any before it.
	}
	return release
}

// noTokens is the default of older Rays. Newer ones would each make up a token, unless the operator sets the mode.
var noTokens = corev1.EnvVar{Name: "RAY_AUTH_MODE", Value: "disabled"}

// turnTokensOff leaves a container alone that may have settings of its own for them.
func turnTokensOff(container map[string]any) {
	isOwn := func(variable map[string]any) bool {
		return strings.HasPrefix(fmt.Sprint(variable["name"]), "RAY_AUTH_")
	}
	if container["envFrom"] == nil && !slices.ContainsFunc(mappings(container, "env"), isOwn) {
		addNamed(container, "env", noTokens)
	}
}

// adopt labels an object, and takes off what an export from a cluster leaves on it.
func (r Run) adopt(object *unstructured.Unstructured) {
	for _, field := range []string{"uid", "resourceVersion", "creationTimestamp", "generation", "managedFields", "ownerReferences", "finalizers"} {
		unstructured.RemoveNestedField(object.Object, "metadata", field)
	}
	object.SetNamespace(r.Namespace)
	role := ""
	if object.GetKind() == "Pod" {
		role = cmp.Or(object.GetLabels()[RoleLabel], RoleOwn)
	}
	tag(object.Object, r.Meta("", role))
	spec, _ := object.Object["spec"].(map[string]any)
	if template, ok := spec["template"].(map[string]any); ok {
		tag(template, r.Meta("", RoleOwn))
	}
}

// adoptGroup gives the pods of a group the run's labels, code and image. It returns
// that image as it was written.
func (r Run) adoptGroup(template map[string]any, c protocol.KubeRayCluster) step.Image {
	spec := section(template, "spec")
	container, meta := mappings(spec, "containers")[0], r.Meta("", RoleRay)
	meta.Annotations[MainAnnotation], _ = container["name"].(string)
	tag(template, meta)
	own, _ := container["image"].(string)
	image := cmp.Or(c.Image, step.Image(own))
	container["image"] = string(cmp.Or(r.Pinned[image], image))
	if r.PullPolicy != "" {
		container["imagePullPolicy"] = r.PullPolicy
	}
	for _, name := range r.PullSecrets {
		addNamed(spec, "imagePullSecrets", corev1.LocalObjectReference{Name: name})
	}
	for _, variable := range noUsageReport {
		addNamed(container, "env", variable)
	}
	if c.UploadsCode {
		// Ray would collect a package that no replica refers to. It counts this time in milliseconds, in 32 bits.
		addNamed(container, "env", corev1.EnvVar{Name: "RAY_RUNTIME_ENV_TEMPORARY_REFERENCE_EXPIRATION_S", Value: "2000000"})
	}
	if c.Serves {
		source := &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: r.Name + CodeSuffix}}
		addNamed(spec, "volumes", corev1.Volume{Name: "longhaul-code", VolumeSource: corev1.VolumeSource{ConfigMap: source}})
		addNamed(container, "volumeMounts", corev1.VolumeMount{Name: "longhaul-code", MountPath: CodeDir, ReadOnly: true})
	}
	return image
}

// locate reads the ports and the service's name as KubeRay does.
func (c *Cluster) locate(head map[string]any) {
	c.ServePort, c.DashboardPort = servePort, dashboardPort
	for _, port := range mappings(head, "ports") {
		switch number, _ := port["containerPort"].(int64); port["name"] {
		case "serve":
			c.ServePort = int(number)
		case "dashboard":
			c.DashboardPort = int(number)
		}
	}
	own, _, _ := unstructured.NestedString(c.Ray.Object, "spec", "serveService", "metadata", "name")
	service := cmp.Or(own, c.Ray.GetName()+"-serve-svc")
	if c.Kind == "RayCluster" {
		own, _, _ = unstructured.NestedString(c.Ray.Object, "spec", "headGroupSpec", "headService", "metadata", "name")
		service = cmp.Or(own, c.Ray.GetName()+"-head-svc")
	}
	c.ServeURL = fmt.Sprintf("http://%s.%s.svc:%d", service, c.Ray.GetNamespace(), c.ServePort)
}

// RunOf gives the common parts of a run's objects. Cluster may be nil.
func RunOf(env step.Env, owner string, cluster *protocol.KubeRayCluster) Run {
	r := Run{ID: env.RunID, Name: env.Kubernetes.Name, Namespace: env.Kubernetes.Namespace, Owner: owner, Expires: env.Deadline, Restricted: true}
	if cluster == nil {
		return r
	}
	r.PullPolicy, r.PullSecrets, r.Placement = cluster.PullPolicy, cluster.PullSecrets, cluster.Pod
	return r
}

// Destination is what a plan says of where its objects go. The namespace is the
// cluster's field, or else the first that its manifest names.
func Destination(plan protocol.Plan, name string) step.Kubernetes {
	c := plan.KubeRay()
	if c == nil {
		return step.Kubernetes{Name: name}
	}
	to := step.Kubernetes{Kubeconfig: c.Kubeconfig, Context: c.Context, Namespace: string(c.Namespace), Name: name}
	for _, object := range c.Objects {
		own, _, _ := unstructured.NestedString(object, "metadata", "namespace")
		to.Namespace = cmp.Or(to.Namespace, own)
	}
	return to
}
