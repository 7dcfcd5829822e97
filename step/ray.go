package step

import (
	"cmp"
	"path"
	"time"

	"github.com/longhaul-tests/longhaul/internal/serveconfig"
)

// WaitNodes is the config of `wait_nodes`: wait for so many live Ray nodes.
type WaitNodes struct {
	Nodes int `json:"nodes" step:"short"`
	// CPUs leaves out the nodes that have fewer.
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

// Serve is the config of `serve`: deploy a built-in app or a Serve config file,
// and wait until every replica runs.
type Serve struct {
	// App is "echo", "hey" or "graph", and the fields up to Sleep are its settings. The app
	// "manifest" is whatever the cluster's own RayService manifest deploys.
	App      string `json:"app,omitempty" step:"short"`
	Replicas int    `json:"replicas,omitempty"`
	Batch    int    `json:"batch,omitempty"`
	// BatchWait is how long a batch stays open for more requests.
	BatchWait *Duration `json:"batch_wait,omitempty"`
	Sleep     *Duration `json:"sleep,omitempty"`

	Config Path `json:"config,omitempty"`
	// WorkingDir holds the code that Config imports. It defaults to Config's folder.
	WorkingDir Path `json:"working_dir,omitempty"`
}

// Outline implements [Outliner].
func (c *Serve) Outline(o *Outline) {
	o.Setup, o.NeedsCluster = true, true
	o.Metrics = []string{"duration_s", "replicas", "proxies"}
	o.Timeout = 15 * time.Minute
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
	case "hey":
		c.Replicas, c.Sleep = cmp.Or(c.Replicas, 1), cmp.Or(c.Sleep, new(Duration(10*time.Millisecond)))
		o.CPUs = c.Replicas
		o.Require(*c.Sleep != Forever, "sleep", "cannot be forever")
	case "graph":
		const deployments = 3
		c.Replicas = cmp.Or(c.Replicas, 1)
		o.CPUs = deployments * c.Replicas
	case "manifest":
		o.NeedsKubeRay = true
		o.Require(!o.Given["replicas"], "replicas", "the manifest decides this")
	default:
		o.Require(c.App == "", "app", "%q is not a built-in app: use echo, hey or graph, or config for your own", c.App)
		return
	}
	o.Require(!o.Given["sleep"] || c.App == "hey", "sleep", "applies to the apps echo and hey")
	for _, field := range []string{"batch", "batch_wait"} {
		o.Require(!o.Given[field], field, "applies to the app echo")
	}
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
