package wire

import (
	"time"

	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// Activities on Kubernetes. They run on the run's machine, which has the credentials.
var (
	PrepareKubernetes = Activity[KubernetesInput, map[string]string]{"longhaul.kube.Prepare"}
	CleanUpKubernetes = Activity[step.Env, ClusterEnd]{"longhaul.kube.CleanUp"}
	StartKubeRay      = Activity[KubernetesInput, ClusterInfo]{"longhaul.kube.StartCluster"}
	WatchKubeRay      = Activity[step.Env, None]{"longhaul.kube.WatchCluster"}

	AwaitLoads    = Activity[Call[step.KillPods], None]{"longhaul.load.AwaitMeasuring"}
	PickVictim    = Activity[Kill, Kill]{"longhaul.kube.PickVictim"}
	DeleteVictim  = Activity[Kill, KillOutcome]{"longhaul.kube.DeleteVictim"}
	AwaitRecovery = Activity[RecoveryInput, []Recovery]{"longhaul.kube.AwaitRecovery"}
	CollectFaults = Activity[FaultsInput, Faults]{"longhaul.store.CollectFaults"}
)

// KillPodsKind is the kind of the steps that have faults.
const KillPodsKind = "kill_pods"

// How long a pod may fail to get its image or a node, unless the cluster says otherwise.
const (
	DefaultPullTimeout     = 90 * time.Second
	DefaultScheduleTimeout = 2 * time.Minute
)

// KubeRayCluster is a RayService or RayCluster under KubeRay's operator.
type KubeRayCluster struct {
	KubeRayFields
	// Objects are the documents of Manifest.
	Objects []map[string]any `json:"objects,omitempty"`
	// OperatorFile is the shipped manifest that InstallOperator names.
	OperatorFile string `json:"operator_file,omitempty"`
	// Serves says that the test deploys apps, so the generated cluster is a RayService.
	Serves bool `json:"serves,omitempty"`
}

// KubeRayFields are the fields of `kuberay` in a test file.
type KubeRayFields struct {
	Kubeconfig string         `json:"kubeconfig,omitempty"`
	Context    string         `json:"context,omitempty"`
	Namespace  step.Namespace `json:"namespace,omitempty"`

	Image       step.Image `json:"image,omitempty"`
	RayVersion  string     `json:"ray_version,omitempty"`
	RayCommit   string     `json:"ray_commit,omitempty"`
	PullPolicy  string     `json:"image_pull_policy,omitempty"`
	PullSecrets []string   `json:"image_pull_secrets,omitempty"`

	Manifest step.Path `json:"manifest,omitempty"`
	// Workers, MaxWorkers and the RayNode describe the one worker group of a cluster that lists
	// none. Otherwise the RayNode holds the groups' defaults.
	Workers    *int `json:"workers,omitempty"`
	MaxWorkers *int `json:"max_workers,omitempty"`
	Autoscaler bool `json:"autoscaler,omitempty"`
	RayNode
	WorkerGroups   []WorkerGroup     `json:"worker_groups,omitempty"`
	Head           RayNode           `json:"head,omitzero"`
	Env            map[string]string `json:"env,omitempty"`
	ServiceAccount string            `json:"service_account,omitempty"`
	FaultTolerance bool              `json:"fault_tolerance,omitempty"`
	RedisImage     step.Image        `json:"redis_image,omitempty"`

	// InstallOperator is empty, "true", a URL or a path.
	InstallOperator string     `json:"install_operator,omitempty"`
	OperatorImage   step.Image `json:"operator_image,omitempty"`

	PullTimeout     step.Duration `json:"pull_timeout"`
	ScheduleTimeout step.Duration `json:"schedule_timeout"`
	StartTimeout    step.Duration `json:"start_timeout"`
}

// RayNode is what a node offers to Ray, and what its pod asks of Kubernetes.
type RayNode struct {
	CPUs          *int               `json:"cpus,omitempty"`
	Resources     map[string]float64 `json:"resources,omitempty"`
	ObjectStoreMB int                `json:"object_store_mb,omitempty"`
	step.Pod
}

// WorkerGroup is so many nodes that are alike.
type WorkerGroup struct {
	Name    string `json:"name"`
	Workers *int   `json:"workers"`
	// MaxWorkers, if set, bounds scaling.
	MaxWorkers *int `json:"max_workers,omitempty"`
	RayNode
}

// KubernetesInput is the input of the activities that make things for a whole plan.
type KubernetesInput struct {
	Env  step.Env `json:"env"`
	Plan Plan     `json:"plan"`
}

// The roles of a victim.
const (
	RoleHead     = "head"
	RoleWorker   = "worker"
	RoleSelected = "pod"
)

// Kill is one tick of a schedule. PickVictim adds the victim, or why there is none.
type Kill struct {
	Call[step.KillPods]
	Index int       `json:"index"`
	Role  string    `json:"role"`
	Due   time.Time `json:"due"`

	Victim *Victim `json:"victim,omitempty"`
	Miss   *Miss   `json:"miss,omitempty"`
}

// Late says whether the kill is so far behind that it would crowd the next.
func (k Kill) Late(now time.Time) bool { return now.Sub(k.Due) > k.Config.Every.Std()/2 }

// Victim is one pod, not its replacement of the same name.
type Victim struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	UID       string `json:"uid"`
	Node      string `json:"node,omitempty"`
	IP        string `json:"ip,omitempty"`
	// Part is set for the head, and for the Redis that longhaul made.
	Part string `json:"part,omitempty"`
	// Peers is how many pods of the step's selector were ready, with the victim.
	Peers int `json:"peers,omitempty"`
}

// Miss is why a kill did not happen.
type Miss struct {
	Reason string `json:"reason"`
	// Infra says that the state of the cluster under test was not the cause.
	Infra bool `json:"infra,omitempty"`
}

// KillOutcome has a Fault, or else a Missed.
type KillOutcome struct {
	Fault  *result.Fault       `json:"fault,omitempty"`
	Missed *result.MissedFault `json:"missed,omitempty"`
	Infra  bool                `json:"infra,omitempty"`
}

// RecoveryInput asks for the recoveries among the kills in Open. The answer comes
// with the first of them, or empty at Until if that is set.
type RecoveryInput struct {
	Call[step.KillPods]
	Open  []int     `json:"open"`
	Until time.Time `json:"until,omitzero"`
}

// Recovery is how the wait after a kill ended. With a Code, the cluster did not recover.
type Recovery struct {
	Index  int     `json:"index"`
	AfterS float64 `json:"after_s"`
	Code   int     `json:"code,omitempty"`
	Reason string  `json:"reason,omitempty"`
	// Untimed says that nobody was looking when it became whole, so AfterS is an upper bound.
	Untimed bool `json:"untimed,omitempty"`
}

// FaultsInput names the steps whose faults are wanted, and the loads that saw them.
type FaultsInput struct {
	Env   step.Env `json:"env"`
	Steps []string `json:"steps"`
	Loads []string `json:"loads"`
	// Skipped is, by step, how many kills earlier attempts have dealt with.
	Skipped map[string]int `json:"skipped,omitempty"`
}

// Faults are those of a run, as many as a record holds.
type Faults struct {
	Faults  []result.Fault       `json:"faults"`
	Missed  []result.MissedFault `json:"missed_faults,omitempty"`
	Omitted int                  `json:"faults_omitted,omitempty"`
}

// Latest keeps a record, at about 300 bytes a fault, within Temporal's payload limit.
func (f Faults) Latest() Faults {
	const recorded = 1000
	faults, missed := max(len(f.Faults)-recorded, 0), max(len(f.Missed)-recorded, 0)
	return Faults{Faults: f.Faults[faults:], Missed: f.Missed[missed:], Omitted: f.Omitted + faults + missed}
}
