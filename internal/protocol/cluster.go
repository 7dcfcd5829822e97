package protocol

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/longhaul-tests/longhaul/step"
)

// Activities on Kubernetes. They run on the run's machine, which has the credentials.
var (
	PrepareKubernetes = Activity[KubernetesInput, map[string]string]{"longhaul.kube.Prepare"}
	CleanUpKubernetes = Activity[step.Env, ClusterEnd]{"longhaul.kube.CleanUp"}
	StartKubeRay      = Activity[KubernetesInput, ClusterInfo]{"longhaul.kube.StartCluster"}
	WatchKubeRay      = Activity[step.Env, None]{"longhaul.kube.WatchCluster"}
)

// How long a pod may fail to get its image or a node, unless the cluster says otherwise.
const (
	DefaultPullTimeout     = 90 * time.Second
	DefaultScheduleTimeout = 2 * time.Minute
)

// Cluster has one field set: the kind of cluster.
type Cluster struct {
	Local   *LocalCluster   `json:"local,omitempty"`
	KubeRay *KubeRayCluster `json:"kuberay,omitempty"`
	Attach  *AttachCluster  `json:"attach,omitempty"`
}

// ClusterKind is the JSON name of a field of Cluster, or KindNone.
type ClusterKind string

// The kinds of cluster.
const (
	KindNone    ClusterKind = "none"
	KindLocal   ClusterKind = "local"
	KindAttach  ClusterKind = "attach"
	KindKubeRay ClusterKind = "kuberay"
)

// Kind names the field that is set. The receiver may be nil.
func (c *Cluster) Kind() ClusterKind {
	for field, config := range reflect.ValueOf(cmp.Or(c, new(Cluster))).Elem().Fields() {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); !config.IsNil() {
			return ClusterKind(name)
		}
	}
	return KindNone
}

// LocalCluster is the config of `local`, which starts real Ray nodes on the worker's machine and
// stops them at the end.
//
// Each cluster has its own ports, `HOME` and folder in `/tmp`, so it does not disturb another run
// or your own Ray. Because of that `HOME`, an app finds your dotfiles and caches only if a variable
// points to them. Ray's usage report and its queries to cloud metadata addresses are turned off.
//
// From Ray 2.52 on, the cluster also has a token of its own. An older Ray has none, so every user
// of the machine can run code in it as you.
type LocalCluster struct {
	// Nodes counts the head too. Node N, from 0, has the custom resource `node_N`. Default: 1.
	Nodes int `json:"nodes"`
	// MaxNodes is where scaling stops. Default: 16, or `nodes` if that is more.
	MaxNodes int `json:"max_nodes,omitempty"`
	// CPUs are the logical CPUs of each node. Default: 8.
	CPUs int `json:"cpus"`
	// ObjectStoreMB is the size of each node's object store. Default: 100.
	ObjectStoreMB int `json:"object_store_mb"`
	// Resources are more custom resources of each node.
	Resources map[string]float64 `json:"resources,omitempty"`
	// Env has variables for Ray's processes, beside the worker's own.
	Env map[string]string `json:"env,omitempty"`
	// RayVersion is the Ray to test. It is installed unless the Python that longhaul finds has it.
	RayVersion string `json:"ray_version,omitempty"`
	// FaultTolerance turns on GCS fault tolerance, with a Redis of the run's own, so that a `chaos` step can
	// hit the GCS and Redis.
	FaultTolerance bool `json:"fault_tolerance,omitempty"`
	// Python is the path of a Python that has the Ray to test.
	Python string `json:"python,omitempty"`
	// Packages are Python packages to have beside Ray, such as `numpy` or `pandas==2.2.3`. They go into an
	// environment of longhaul's, which is cached by its content. With a Python of your own, that needs pip.
	Packages []string `json:"packages,omitempty"`
	// Head describes the head, if it is not like the other nodes.
	Head *LocalNode `json:"head,omitempty"`
	// WorkerGroups replace `nodes` when the workers are not all alike. A cluster with these or a `head` exits 15
	// if it would not fit in the machine's memory, at 200 MB a node, 50 MB a CPU, and the object stores.
	WorkerGroups []LocalGroup `json:"worker_groups,omitempty"`
	// DefaultPorts puts the dashboard on port 8265 and Serve on 8000, for a script that assumes those. The
	// run exits 15 if one is taken.
	DefaultPorts bool `json:"default_ports,omitempty"`
	// ClusterStorage gives Ray's processes a shared folder `/mnt/cluster_storage`, unless the machine has one.
	ClusterStorage bool `json:"cluster_storage,omitempty"`
}

// ClusterStorage is the folder that all nodes share on Anyscale.
const ClusterStorage = "/mnt/cluster_storage"

// LocalNode is what a node of a local cluster offers to Ray.
type LocalNode struct {
	// CPUs are its logical CPUs. Default: the cluster's.
	CPUs *int `json:"cpus,omitempty"`
	// ObjectStoreMB is the size of its object store. Default: the cluster's.
	ObjectStoreMB int `json:"object_store_mb,omitempty"`
	// Resources are its custom resources, beside the cluster's.
	Resources map[string]float64 `json:"resources,omitempty"`
	// Labels are the node's labels in Ray.
	Labels map[string]string `json:"labels,omitempty"`
}

// LocalGroup is a set of a local cluster's workers that are alike.
type LocalGroup struct {
	// Name names the group.
	Name string `json:"name"`
	// Workers is the number of its nodes at the start. Default: 1.
	Workers *int `json:"workers"`
	// MaxWorkers is how far it grows while tasks, actors or placement groups wait for room. It never
	// shrinks. Default: `workers`.
	MaxWorkers int `json:"max_workers"`
	LocalNode
}

// AttachCluster is the config of `attach`, which uses a Ray that is already running, through its
// dashboard alone.
//
// Other people's apps and jobs keep running. A `serve` step refuses a name or a route that another
// app has, and applies only the `applications` of a Serve config.
//
// At the end, longhaul deletes the run's apps and jobs, and the placement groups and named detached
// actors that its scripts left. It shuts Serve down only if the run started it and no app remains.
// If a script of yours deploys an app, you must delete that app, and also the script's placement
// groups if it started Serve.
type AttachCluster struct {
	// Address is the URL of the dashboard.
	Address string `json:"address" step:"short"`
	// ServeURL is where Serve listens. Default: the dashboard's host, with Serve's port or 8000.
	ServeURL string `json:"serve_url,omitempty"`
	// Headers are sent to the dashboard only, beside those in `RAY_JOB_HEADERS`. A hosted Ray may need
	// them.
	Headers map[string]step.Header `json:"headers,omitempty"`
	// TokenEnv names the worker's variable that holds the cluster's token. Without it, longhaul looks
	// where Ray's client does: `RAY_AUTH_TOKEN`, `RAY_AUTH_TOKEN_PATH`, and `~/.ray/auth_token` if the
	// cluster asks for a token. A cluster that refuses tokens gets none.
	TokenEnv string `json:"token_env,omitempty" policy:"variable"`
	// AuthMode is the cluster's RAY_AUTH_MODE, once the first contact has shown it.
	AuthMode string `json:"auth_mode,omitempty" step:"-"`
	// Insecure accepts any TLS certificate.
	Insecure bool `json:"insecure,omitempty"`
	// AllowScaling lets steps ask the autoscaler for CPUs. Without it, a cluster that is too small
	// exits 33. The autoscaler keeps one request for all users: longhaul adds to it, and takes its part
	// out at the end.
	AllowScaling bool `json:"allow_scaling,omitempty"`
	// AllowFaults lists what a `chaos` step may hit beside the run's own replicas and workers: `proxy`,
	// `controller`, `node`, `gcs`, and `others` for other people's replicas and workers. Give `gcs` only for a
	// cluster with fault tolerance. Whatever runs the cluster must replace a node or a head that is killed.
	AllowFaults []string `json:"allow_faults,omitempty"`
	// CoolDown is the longest wait, at the end, until the run's actors are gone. Default: 60s.
	CoolDown step.Duration `json:"cool_down"`
}

// OtherPeoples stands in AllowFaults for the replicas and workers that the run did not make.
const OtherPeoples = "others"

// KubeRayCluster is a RayService or RayCluster under KubeRay's operator.
type KubeRayCluster struct {
	KubeRayFields
	// Objects are the documents of Manifest.
	Objects []map[string]any `json:"objects,omitempty"`
	// ManifestOrigin is Manifest as it was written, for a worker that reads its Secrets there.
	ManifestOrigin string `json:"manifest_origin,omitempty"`
	// Build is the release of Ray in Image, if that is known.
	Build string `json:"build,omitempty"`
	// OperatorFile is the shipped manifest that InstallOperator names.
	OperatorFile string `json:"operator_file,omitempty" policy:"path"`
	// UploadsCode says that the apps are too large for a ConfigMap. It is set at the start.
	UploadsCode bool `json:"-"`
	// Serves says that the test deploys apps, so the generated cluster is a RayService.
	Serves bool `json:"serves,omitempty"`
}

// FaultTolerant says whether the cluster outlives its head.
func (c *KubeRayCluster) FaultTolerant() bool {
	return c != nil && (c.FaultTolerance || slices.ContainsFunc(c.Objects, func(object map[string]any) bool {
		at := func(value any, keys ...string) any {
			for _, key := range keys {
				mapping, _ := value.(map[string]any)
				value = mapping[key]
			}
			return value
		}
		return at(object, "spec", "gcsFaultToleranceOptions") != nil || at(object, "spec", "rayClusterConfig", "gcsFaultToleranceOptions") != nil ||
			at(object, "metadata", "annotations", "ray.io/ft-enabled") == "true"
	}))
}

// KubeRayFields is the config of `kuberay`, which makes a RayService on Kubernetes, or a RayCluster
// if the test has no `serve` step. It needs no `kubectl` or `helm`. `longhaul validate` prints the
// manifests.
//
// A run stays with the context, server and certificate authority that it began with, so you can
// switch contexts meanwhile. It checks its permissions before it makes anything.
//
// A node pulls each image first, and later pods name it by that digest, so a replaced pod runs the
// same build even if the tag has moved. `latest` and `nightly` tags are always pulled afresh. An
// image that was loaded into a node by hand has no digest: a pod that starts with another build is
// then an infrastructure error.
//
// Pod logs and events are saved every 30 s. Before the cleanup, so are the process lists and the
// ends of Ray's log files, from the head and up to 31 workers. Ray's usage report and its queries
// to cloud metadata addresses are turned off.
type KubeRayFields struct {
	// Kubeconfig is a path on the worker's machine. A worker in a pod that has none uses its service
	// account. Default: the worker's.
	Kubeconfig string `json:"kubeconfig,omitempty" policy:"kubeconfig"`
	// Context is the kubeconfig's context to use. Default: the current one.
	Context string `json:"context,omitempty"`
	// Namespace must exist already. Default: the manifest's, else the context's.
	Namespace step.Namespace `json:"namespace,omitempty"`

	// Image is Ray's image. Without it, longhaul takes `RAY_IMAGE` from where the run is started, and
	// else `rayproject/ray` by `ray_version` or `ray_commit`. Default: `rayproject/ray:nightly`.
	Image step.Image `json:"image,omitempty"`
	// RayVersion is the Ray to test, and a tag of `rayproject/ray` such as 2.54.0. If there is an image
	// too, the run exits 11 unless that turns out to have this version.
	RayVersion string `json:"ray_version,omitempty"`
	// RayCommit is the commit of Ray to test, which is checked in the same way. With a `ray_version` such
	// as 2.54.0 or nightly.260131 it makes a tag of `rayproject/ray`. By itself it needs an image.
	RayCommit string `json:"ray_commit,omitempty"`
	// PullPolicy is `Always`, `IfNotPresent` or `Never`, for all the run's pods.
	PullPolicy string `json:"image_pull_policy,omitempty"`
	// PullSecrets name the Secrets with which the run's pods pull images.
	PullSecrets []string `json:"image_pull_secrets,omitempty"`

	// Manifest is a file with your own RayService or RayCluster, which longhaul uses instead of making
	// one. `${{ }}` works in it. The Ray object gets the run's name, and selectors and host names in the
	// file follow it. An image that you choose replaces that of each group's first container, and
	// `rayVersion` follows the image. Other objects keep their names, so the run refuses to start if one
	// exists. The values of a [Secret](../guides/chaos.md#use-your-own-rayservice) are never stored. A
	// head with its own command must create `~/ray_bootstrap_config.yaml`, or Ray queries the cloud
	// metadata addresses.
	Manifest step.Path `json:"manifest,omitempty"`
	// Workers is the number of worker pods at the start. Default: 1.
	Workers *int `json:"workers,omitempty"`
	// MaxWorkers is where scaling stops. Default: 10000.
	MaxWorkers *int `json:"max_workers,omitempty"`
	// Autoscaler runs Ray's autoscaler, which then does the scaling.
	Autoscaler bool `json:"autoscaler,omitempty"`
	RayNode
	// WorkerGroups replace `workers` when the workers are not all alike. The cluster's own node fields
	// are then the groups' defaults.
	WorkerGroups []WorkerGroup `json:"worker_groups,omitempty"`
	// Head describes the head, which has no CPUs unless you give it some.
	Head RayNode `json:"head,omitzero"`
	// Env has variables for Ray's pods.
	Env map[string]string `json:"env,omitempty"`
	// ServiceAccount is the account of Ray's pods.
	ServiceAccount string `json:"service_account,omitempty"`
	// FaultTolerance turns on GCS fault tolerance, with a Redis of the run's own, so that Serve
	// survives the loss of its head. It replaces Serve's former `checkpoint_path`.
	FaultTolerance bool `json:"fault_tolerance,omitempty"`
	// RedisImage is the image of that Redis. Default: `redis:7`.
	RedisImage step.Image `json:"redis_image,omitempty"`

	// InstallOperator installs KubeRay if its CRDs or its operator are missing. `true` takes v1.8.0,
	// with Go or else git. You can also give a manifest or a kustomize folder, by path or URL. Only
	// missing objects are created, with the label `longhaul/operator`. They are removed at the end
	// unless another run or Ray object needs them.
	InstallOperator string `json:"install_operator,omitempty"`
	// OperatorImage replaces the image in the operator's manifest.
	OperatorImage step.Image `json:"operator_image,omitempty"`

	// PullTimeout is how long a pod may fail to get its image. Default: 90s.
	PullTimeout step.Duration `json:"pull_timeout"`
	// ScheduleTimeout is how long a pod may wait for a node. If a node autoscaler has announced one,
	// the wait is 10 minutes. Default: 2m.
	ScheduleTimeout step.Duration `json:"schedule_timeout"`
	// StartTimeout applies to each of the operator, the images and the cluster. It is at most 45m.
	// Default: 10m.
	StartTimeout step.Duration `json:"start_timeout"`
}

// RayNode is what a node offers to Ray, and what its pod asks of Kubernetes.
type RayNode struct {
	// CPUs are the logical CPUs that Ray schedules by. Default: 4 for a worker.
	CPUs *int `json:"cpus,omitempty"`
	// Resources are custom resources that the node offers to Ray.
	Resources map[string]float64 `json:"resources,omitempty"`
	// Labels are the node's labels in Ray. They need KubeRay 1.5.
	Labels map[string]string `json:"labels,omitempty"`
	// ObjectStoreMB is the size of the object store. Default: 100.
	ObjectStoreMB int `json:"object_store_mb,omitempty"`
	step.Pod
}

// WorkerGroup is a set of workers that are alike.
type WorkerGroup struct {
	// Name names the group.
	Name string `json:"name"`
	// Workers is the number of its pods at the start.
	Workers *int `json:"workers"`
	// MaxWorkers is where its scaling stops.
	MaxWorkers *int `json:"max_workers,omitempty"`
	RayNode
}

// KubernetesInput is the input of the activities that make things for a whole plan.
type KubernetesInput struct {
	Env  step.Env `json:"env"`
	Plan Plan     `json:"plan"`
}
