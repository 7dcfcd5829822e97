package manifest

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/distribution/reference"
	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/longhaul-tests/longhaul/internal/base/shell"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/step"
)

const (
	redisPort     = 6379
	servePort     = 8000
	dashboardPort = 8265
	// mostWorkers is the most nodes that Ray's API lists.
	mostWorkers = 10_000
	// noApps starts Serve with the options that it cannot change later. A line for
	// each request would be gigabytes a day.
	noApps = "proxy_location: EveryNode\nlogging_config: {enable_access_log: false}\napplications: []\n"
)

// generate writes the objects of a cluster that has no manifest.
func (r Run) generate(c protocol.KubeRayCluster) []*unstructured.Unstructured {
	spec := rayv1.RayClusterSpec{HeadGroupSpec: rayv1.HeadGroupSpec{Labels: c.Head.Labels, RayStartParams: startParams(c.Head), Template: r.rayPod(c, c.Head)}}
	for _, group := range c.WorkerGroups {
		workers, most := new(int32(*group.Workers)), new(int32(*cmp.Or(group.MaxWorkers, new(mostWorkers))))
		spec.WorkerGroupSpecs = append(spec.WorkerGroupSpecs, rayv1.WorkerGroupSpec{
			GroupName: group.Name, Replicas: workers, MinReplicas: workers, MaxReplicas: most,
			Labels: group.Labels, RayStartParams: startParams(group.RayNode), Template: r.rayPod(c, group.RayNode),
		})
	}
	if c.Autoscaler {
		// By default the autoscaler requests half a core, of which it uses little.
		resources := corev1.ResourceRequirements{Requests: quantities(map[string]string{"cpu": "100m", "memory": "512Mi"})}
		spec.EnableInTreeAutoscaling, spec.AutoscalerOptions = new(true), &rayv1.AutoscalerOptions{
			Resources: &resources, Env: noUsageReport, SecurityContext: r.securityContext(),
		}
		if c.Env[noTokens.Name] == "" {
			spec.AutoscalerOptions.Env = append(slices.Clip(noUsageReport), noTokens)
		}
	}
	var objects []*unstructured.Unstructured
	if c.FaultTolerance {
		pod, service := r.Redis(c.RedisImage)
		objects = append(objects, Object(pod), Object(service))
		spec.GcsFaultToleranceOptions = &rayv1.GcsFaultToleranceOptions{RedisAddress: service.Name + ":" + strconv.Itoa(redisPort)}
	}
	kind := metav1.TypeMeta{APIVersion: rayv1.GroupVersion.String(), Kind: "RayCluster"}
	if !c.Serves {
		return append(objects, Object(rayv1.RayCluster{TypeMeta: kind, Spec: spec}))
	}
	kind.Kind = "RayService"
	return append(objects, Object(rayv1.RayService{TypeMeta: kind, Spec: rayv1.RayServiceSpec{ServeConfigV2: noApps, RayClusterSpec: spec}}))
}

func startParams(n protocol.RayNode) map[string]string {
	params := map[string]string{"num-cpus": strconv.Itoa(*n.CPUs), "object-store-memory": strconv.Itoa(n.ObjectStoreMB << 20)}
	if len(n.Resources) > 0 {
		encoded, _ := json.Marshal(n.Resources) // The amounts are finite.
		// KubeRay pastes the params into a shell command.
		params["resources"] = Literal(shell.Word(string(encoded)))
	}
	return params
}

func (r Run) rayPod(c protocol.KubeRayCluster, n protocol.RayNode) corev1.PodTemplateSpec {
	const nodeMB = 1024
	spec := r.podSpec(RoleRay, c.Image, n.Pod)
	annotations := stayPut()
	requestByDefault(&spec.Containers[0], annotations, nodeMB+n.ObjectStoreMB)
	spec.ServiceAccountName, spec.TerminationGracePeriodSeconds = c.ServiceAccount, new(int64(5))
	container := &spec.Containers[0]
	container.Ports = []corev1.ContainerPort{
		{Name: "gcs-server", ContainerPort: 6379}, {Name: "dashboard", ContainerPort: dashboardPort}, {Name: "serve", ContainerPort: servePort},
	}
	for _, name := range slices.Sorted(maps.Keys(c.Env)) {
		container.Env = append(container.Env, corev1.EnvVar{Name: name, Value: Literal(c.Env[name])})
	}
	return corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Annotations: annotations}, Spec: spec}
}

// Redis is there to outlive Ray's head and its own process, but not its pod.
func (r Run) Redis(image step.Image) (*corev1.Pod, *corev1.Service) {
	pod := r.Pod("-redis", RoleRedis, image, step.Pod{Requests: map[string]string{"cpu": "50m", "memory": "128Mi"}})
	container := &pod.Spec.Containers[0]
	container.Args = []string{"redis-server", "--protected-mode", "no", "--save", "", "--appendonly", "yes", "--dir", "/data"}
	container.VolumeMounts = []corev1.VolumeMount{{Name: "data", MountPath: "/data"}}
	pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
	// No signal from inside a container reaches its first process, so a fault needs Redis to be another.
	pod.Spec.RestartPolicy, pod.Spec.ShareProcessNamespace = corev1.RestartPolicyAlways, new(true)
	container.Ports = []corev1.ContainerPort{{Name: "redis", ContainerPort: redisPort}}
	return pod, &corev1.Service{TypeMeta: core("Service"), ObjectMeta: r.Meta("-redis", ""), Spec: corev1.ServiceSpec{
		Selector: map[string]string{RunLabel: r.Name, RoleLabel: RoleRedis},
		Ports:    []corev1.ServicePort{{Name: "redis", Port: redisPort}},
	}}
}

// PullPod does nothing but have a node fetch an image.
func (r Run) PullPod(image step.Image) *corev1.Pod {
	pod := r.Pod("-pull-"+Digest(string(image)), RolePull, image, step.Pod{Requests: map[string]string{"cpu": "1m", "memory": "32Mi"}})
	container := &pod.Spec.Containers[0]
	// An image that lacks this program has been pulled all the same.
	container.Command, container.Resources.Limits = []string{"true"}, quantities(map[string]string{"cpu": "100m", "memory": "64Mi"})
	if r.PullPolicy == "" && moves(image) {
		container.ImagePullPolicy = corev1.PullAlways // A node may hold last week's nightly.
	}
	return pod
}

// pullPodLike takes its credentials and its place from the pods of a group.
func (r Run) pullPodLike(image step.Image, group map[string]any) *corev1.Pod {
	pod := r.PullPod(image)
	var like corev1.PodSpec
	if runtime.DefaultUnstructuredConverter.FromUnstructured(group, &like) != nil {
		return pod // Kubernetes will say what is wrong with the group.
	}
	spec, container := &pod.Spec, like.Containers[0]
	spec.ServiceAccountName, spec.ImagePullSecrets, spec.SecurityContext = like.ServiceAccountName, like.ImagePullSecrets, like.SecurityContext
	spec.NodeSelector, spec.Tolerations = like.NodeSelector, like.Tolerations
	spec.Containers[0].SecurityContext = container.SecurityContext
	if container.ImagePullPolicy == corev1.PullNever || container.ImagePullPolicy == corev1.PullAlways {
		spec.Containers[0].ImagePullPolicy = container.ImagePullPolicy
	}
	return pod
}

// moves says whether an image's tag is one of those that are pushed again and again.
func moves(image step.Image) bool {
	named, err := reference.ParseNormalizedNamed(string(image))
	if _, pinned := named.(reference.Digested); err != nil || pinned {
		return false
	}
	tagged, ok := named.(reference.Tagged)
	return !ok || strings.HasPrefix(tagged.Tag(), "latest") || strings.HasPrefix(tagged.Tag(), "nightly")
}
