// Package manifest writes the Kubernetes objects of a run. It talks to no cluster.
package manifest

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/longhaul-tests/longhaul/step"
)

// The labels and annotations of what a run makes.
const (
	// RunLabel is on everything. Its value is the run's Name.
	RunLabel = "longhaul/run"
	// OwnerLabel stands for the installation of longhaul.
	OwnerLabel = "longhaul/owner"
	// RoleLabel is on the pods, with one of the roles below.
	RoleLabel = "longhaul/role"

	// RunIDAnnotation has the id in full. ExpiresAnnotation is kept up to date on the owner ConfigMap,
	// the ConfigMap that has the run's Name and owns the other objects.
	RunIDAnnotation   = "longhaul/run-id"
	ExpiresAnnotation = "longhaul/expires"
	// MainAnnotation names the container that a pod is for, since a webhook may put a sidecar before it.
	MainAnnotation = "longhaul/container"
	// GuessedAnnotation marks a pod whose request for memory is longhaul's default, and no claim of the test's.
	GuessedAnnotation = "longhaul/default-memory"
)

// The roles of pods. RoleOwn is that of the other pods in the user's manifest.
const (
	RoleRay   = "ray"
	RoleRedis = "redis"
	RoleLoad  = "load"
	RolePull  = "pull"
	RoleOwn   = "manifest"
)

// Run is what all the objects of a run have in common.
type Run struct {
	ID        string `json:"id"`
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	Owner     string `json:"owner"`
	// Expires is zero for an open-ended run.
	Expires time.Time `json:"expires,omitzero"`

	// Pinned maps an image to the same with its digest, where that is known.
	Pinned      map[step.Image]step.Image `json:"pinned,omitempty"`
	PullPolicy  string                    `json:"pull_policy,omitempty"`
	PullSecrets []string                  `json:"pull_secrets,omitempty"`
	// Restricted has the generated pods meet the Pod Security level of that name.
	Restricted bool `json:"restricted,omitempty"`
	// Placement is the default node selector and tolerations.
	Placement step.Pod `json:"placement,omitzero"`
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// Name gives a run the name of its objects, which is unique to `instance`. It is
// short enough for a RayService, and for the suffixes of the other objects.
func Name(runID, instance string) string {
	slug := notInName.ReplaceAllString(strings.ToLower(runID), "-")
	slug = strings.Trim(slug[:min(len(slug), 16)], "-")
	return strings.TrimSuffix("lh-"+slug, "-") + "-" + Digest(instance)
}

// NameOf gives the Name of a run's workspace, which its Ray jobs have too.
func NameOf(env step.Env) string { return Name(env.RunID, env.MachineQueue+env.Workspace) }

// Digest stands for any text in a name or a label.
func Digest(text string) string { return fmt.Sprintf("%.4x", sha256.Sum256([]byte(text))) }

// Selector matches the run's objects or, with a role, its pods of that.
func (r Run) Selector(role string) string {
	if role == "" {
		return RunLabel + "=" + r.Name
	}
	return RunLabel + "=" + r.Name + "," + RoleLabel + "=" + role
}

// Meta is the metadata of the object that is named by a suffix.
func (r Run) Meta(suffix, role string) metav1.ObjectMeta {
	meta := metav1.ObjectMeta{
		Name: r.Name + suffix, Namespace: r.Namespace,
		Labels:      map[string]string{RunLabel: r.Name, OwnerLabel: r.Owner},
		Annotations: map[string]string{RunIDAnnotation: r.ID},
	}
	if role != "" {
		meta.Labels[RoleLabel] = role
	}
	if !r.Expires.IsZero() {
		meta.Annotations[ExpiresAnnotation] = r.Expires.UTC().Format(time.RFC3339)
	}
	return meta
}

// FitsConfigMap says whether Kubernetes would take the files in one.
func FitsConfigMap(files map[string][]byte) bool {
	room := 1<<20 - 4096
	for _, content := range files {
		room -= len(content)
	}
	return room >= 0
}

// ConfigMap is one of the run's, with files.
func (r Run) ConfigMap(suffix string, files map[string][]byte) *corev1.ConfigMap {
	return &corev1.ConfigMap{TypeMeta: core("ConfigMap"), ObjectMeta: r.Meta(suffix, ""), BinaryData: files}
}

// Pod is one of the run's with one container, which is not restarted. It has no
// credentials for Kubernetes.
func (r Run) Pod(suffix, role string, image step.Image, wants step.Pod) *corev1.Pod {
	if wants.NodeSelector == nil && wants.Tolerations == nil {
		wants.NodeSelector, wants.Tolerations = r.Placement.NodeSelector, r.Placement.Tolerations
	}
	pod := &corev1.Pod{TypeMeta: core("Pod"), ObjectMeta: r.Meta(suffix, role), Spec: r.podSpec(role, image, wants)}
	pod.Spec.RestartPolicy, pod.Spec.TerminationGracePeriodSeconds = corev1.RestartPolicyNever, new(int64(1))
	pod.Spec.AutomountServiceAccountToken, pod.Spec.EnableServiceLinks = new(false), new(false)
	maps.Copy(pod.Annotations, stayPut())
	pod.Annotations[MainAnnotation] = role
	requestByDefault(&pod.Spec.Containers[0], pod.Annotations, 256)
	return pod
}

// requestByDefault keeps a pod from being the first to be evicted, and from being refused by a quota.
func requestByDefault(container *corev1.Container, annotations map[string]string, memoryMB int) {
	for name, amount := range quantities(map[string]string{"cpu": "100m", "memory": strconv.Itoa(memoryMB) + "Mi"}) {
		_, requested := container.Resources.Requests[name]
		if _, limited := container.Resources.Limits[name]; requested || limited {
			continue
		}
		if container.Resources.Requests[name] = amount; name == corev1.ResourceMemory {
			annotations[GuessedAnnotation] = "true"
		}
	}
}

// stayPut gives the annotations that keep a node autoscaler from evicting a pod to save a node.
func stayPut() map[string]string {
	return map[string]string{"cluster-autoscaler.kubernetes.io/safe-to-evict": "false", "karpenter.sh/do-not-disrupt": "true"}
}

func (r Run) podSpec(container string, image step.Image, wants step.Pod) corev1.PodSpec {
	spec := corev1.PodSpec{NodeSelector: wants.NodeSelector, Containers: []corev1.Container{{
		Name: container, Image: string(cmp.Or(r.Pinned[image], image)), ImagePullPolicy: corev1.PullIfNotPresent,
		Resources:       corev1.ResourceRequirements{Requests: quantities(wants.Requests), Limits: quantities(wants.Limits)},
		SecurityContext: r.securityContext(),
	}}}
	if r.PullPolicy != "" {
		spec.Containers[0].ImagePullPolicy = corev1.PullPolicy(r.PullPolicy)
	}
	for _, name := range r.PullSecrets {
		spec.ImagePullSecrets = append(spec.ImagePullSecrets, corev1.LocalObjectReference{Name: name})
	}
	for _, t := range wants.Tolerations {
		spec.Tolerations = append(spec.Tolerations, corev1.Toleration{
			Key: t.Key, Operator: corev1.TolerationOperator(t.Operator), Value: t.Value, Effect: corev1.TaintEffect(t.Effect), TolerationSeconds: t.Seconds,
		})
	}
	return spec
}

// quantities leaves out an empty amount. The others were checked with the test file.
func quantities(amounts map[string]string) corev1.ResourceList {
	list := corev1.ResourceList{}
	for name, amount := range amounts {
		if quantity, err := resource.ParseQuantity(amount); err == nil {
			list[corev1.ResourceName(name)] = quantity
		}
	}
	return list
}

// Literal keeps Kubernetes from expanding $(NAME) in an argument or a variable.
func Literal(text string) string { return strings.ReplaceAll(text, "$", "$$") }

func core(kind string) metav1.TypeMeta { return metav1.TypeMeta{APIVersion: "v1", Kind: kind} }

// Object copies a typed object, or one from a plan, into the form that is sent.
func Object(typed any) *unstructured.Unstructured {
	var object map[string]any
	encoded, _ := json.Marshal(typed) // API types, and what came out of JSON, can be encoded.
	_ = kjson.Unmarshal(encoded, &object)
	delete(object, "status")
	return &unstructured.Unstructured{Object: object}
}

// tag adds labels and annotations to the metadata of an object or a pod template.
func tag(object map[string]any, with metav1.ObjectMeta) {
	for field, added := range map[string]map[string]string{"labels": with.Labels, "annotations": with.Annotations} {
		entries := section(section(object, "metadata"), field)
		for key, value := range added {
			entries[key] = value
		}
	}
}

// section gives the mapping under key, and adds it if there is none.
func section(parent map[string]any, key string) map[string]any {
	found, ok := parent[key].(map[string]any)
	if !ok {
		found = map[string]any{}
		parent[key] = found
	}
	return found
}

// mappings gives those of the list under key.
func mappings(parent map[string]any, key string) []map[string]any {
	items, _ := parent[key].([]any)
	var found []map[string]any
	for _, item := range items {
		if mapping, ok := item.(map[string]any); ok {
			found = append(found, mapping)
		}
	}
	return found
}

// addNamed appends to the list under key, unless that has an entry of the same name.
func addNamed(parent map[string]any, key string, typed any) {
	item := Object(typed).Object
	for _, present := range mappings(parent, key) {
		if present["name"] == item["name"] {
			return
		}
	}
	items, _ := parent[key].([]any)
	parent[key] = append(items, item)
}
