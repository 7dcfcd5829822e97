package step

import (
	"cmp"
	"path"
	"time"

	"github.com/longhaul-tests/longhaul/internal/ray/serveconfig"
)

// WaitNodes is the config of `wait_nodes`, which waits until Ray has enough live nodes. At its
// timeout, by default 10 minutes, the run exits 33.
//
// Metrics of `wait_nodes`:
//   - `nodes`: The live nodes that it found.
//   - `duration_s`: How long it waited.
type WaitNodes struct {
	// Nodes is how many to wait for.
	Nodes int `json:"nodes" step:"short"`
	// CPUs counts only the nodes that have at least this many.
	CPUs float64 `json:"cpus,omitempty"`
}

// Outline implements [Outliner].
func (c *WaitNodes) Outline(o *Outline) {
	o.Require(c.Nodes > 0, "nodes", "must be 1 or more")
	within(o, "cpus", c.CPUs, 0, 1024)
	o.Setup, o.NeedsCluster = true, true
	o.Metrics = []string{"nodes", "duration_s"}
	o.Timeout = 10 * time.Minute
}

// WaitReplicas is the config of `wait_replicas`, which waits until the run's apps have exactly so many running
// replicas in all, as after autoscaling. The step fails if its timeout passes first, by default after 10 minutes.
//
// Metrics of `wait_replicas`:
//   - `duration_s`: How long that took.
type WaitReplicas struct {
	// Replicas is how many to wait for.
	Replicas int `json:"replicas" step:"short"`
}

// Outline implements [Outliner].
func (c *WaitReplicas) Outline(o *Outline) {
	o.Require(o.Given["replicas"] && c.Replicas >= 0, "replicas", "must be 0 or more")
	o.NeedsCluster, o.Metrics, o.Timeout = true, []string{"duration_s"}, 10*time.Minute
}

// Serve is the config of `serve`, which deploys Serve apps and waits until every replica runs and
// every proxy is healthy. The apps of earlier steps stay. Its default timeout is 15 minutes.
//
// If a replica needs a resource that no node has, such as a GPU, the run exits 33 after 15 s. If
// the cluster could still add such a node, the step waits for its timeout first.
//
// Metrics of `serve`:
//   - `duration_s`: How long the deployment took.
//   - `replicas`, `proxies`: How many are running.
type Serve struct {
	// App is a built-in app, whose replicas take one CPU each and are spread over the nodes. `echo`
	// answers `hi N` at `/echo`, where N is the request's place in its batch, and gives
	// `mean_batch_size` and `batches` at `/echo/stats`. `hey` sleeps and answers `hey` at `/hey`.
	// `graph` has three deployments that answer `/?val=N` with 3N + 6. `tokens` streams a chat completion at
	// `/v1/chat/completions`, of the `max_tokens` in the request's body, with a pause of its `stall_s` in the middle. `manifest` only waits for the
	// apps of your own RayService.
	App string `json:"app,omitempty" step:"short"`
	// Replicas is the number of replicas of each deployment of a built-in app. Default: 1.
	Replicas int `json:"replicas,omitempty"`
	// Batch is the largest batch of `echo`. Default: 1.
	Batch int `json:"batch,omitempty"`
	// BatchWait is how long a batch of `echo` stays open. Ray 2.54 closes it then even if the replica
	// is busy, so raise this to see full batches on a small machine. Default: 10ms.
	BatchWait *Duration `json:"batch_wait,omitempty"`
	// Sleep is how long `echo` and `hey` work on a request, and `tokens` on a token. Default: 10ms.
	Sleep *Duration `json:"sleep,omitempty"`
	// Autoscaling is Serve's `autoscaling_config` for `hey`, instead of `replicas`.
	Autoscaling map[string]any `json:"autoscaling,omitempty"`

	// Config is your own Serve config file, instead of `app`. Its applications need distinct names.
	// longhaul sets the HTTP host and port.
	Config Path `json:"config,omitempty"`
	// WorkingDir is the folder with the code that the config imports. It is shipped, and becomes each
	// application's `working_dir`. A relative `runtime_env.working_dir` in the config is a folder
	// within it, and a remote one is left alone. Default: the config's folder.
	WorkingDir Path `json:"working_dir,omitempty"`
	Filter
}

// Outline implements [Outliner].
func (c *Serve) Outline(o *Outline) {
	o.Setup, o.NeedsCluster, o.Deploys = true, true, true
	o.Metrics = []string{"duration_s", "replicas", "proxies"}
	o.Timeout = 15 * time.Minute
	defer func() { c.outlineFilter(o, c.WorkingDir) }()
	o.Require(c.Autoscaling == nil || c.App == "hey" && !o.Given["replicas"], "autoscaling", "applies to the app hey, instead of replicas")
	if c.Config != "" {
		o.Require(c.App == "", "app", "cannot stand beside config")
		for _, field := range []string{"replicas", "batch", "batch_wait", "sleep"} {
			o.Require(!o.Given[field], field, "applies to a built-in app: set it in the Serve config")
		}
		c.WorkingDir = cmp.Or(c.WorkingDir, Path(path.Dir(string(c.Config))))
		// A file that cannot be read is reported with every other Path.
		if text, err := o.ReadFile(c.Config); err == nil {
			_, err = serveconfig.Parse(string(c.Config), text)
			o.Require(err == nil, "config", "%v", err)
		}
		return
	}
	o.Require(c.App != "", "", "give app or config")
	o.Require(c.WorkingDir == "", "working_dir", "needs config")
	within(o, "replicas", c.Replicas, 1, 100_000)
	switch c.App {
	case "echo":
		c.outlineEcho(o)
		return
	case "hey", "tokens":
		c.Replicas, c.Sleep = cmp.Or(c.Replicas, 1), cmp.Or(c.Sleep, new(Duration(10*time.Millisecond)))
		o.CPUs = c.Replicas
		o.Require(*c.Sleep != Forever, "sleep", "cannot be forever")
	case "graph":
		c.Replicas = cmp.Or(c.Replicas, 1)
		o.CPUs = c.Deployments() * c.Replicas
	case "manifest":
		o.NeedsKubeRay = true
		o.Require(!o.Given["replicas"], "replicas", "the manifest decides this")
	default:
		o.Require(c.App == "", "app", "%q is not a built-in app: use echo, hey, tokens or graph, or config for your own", c.App)
		return
	}
	o.Require(!o.Given["sleep"] || c.App == "hey" || c.App == "tokens", "sleep", "applies to the apps echo, hey and tokens")
	for _, field := range []string{"batch", "batch_wait"} {
		o.Require(!o.Given[field], field, "applies to the app echo")
	}
}

// Deployments is how many a built-in app has.
func (c Serve) Deployments() int {
	if c.App == "graph" {
		return 3
	}
	return 1
}

func (c *Serve) outlineEcho(o *Outline) {
	within(o, "batch", c.Batch, 1, 100_000)
	c.Replicas, c.Batch = cmp.Or(c.Replicas, 1), cmp.Or(c.Batch, 1)
	o.CPUs = c.Replicas
	c.Sleep = cmp.Or(c.Sleep, new(Duration(10*time.Millisecond)))
	c.BatchWait = cmp.Or(c.BatchWait, new(Duration(10*time.Millisecond))) // Serve's own default.
	o.Require(*c.BatchWait != Forever, "batch_wait", "cannot be forever")
	o.Require(*c.Sleep != Forever, "sleep", "cannot be forever")
}
