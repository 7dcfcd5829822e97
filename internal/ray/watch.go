package ray

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
)

// NodeState is a node that is or was in the cluster.
type NodeState struct {
	Node
	State string `json:"state"`
	// Message says why it died.
	Message string `json:"state_message"`
}

// Dead says whether Ray has given it up.
func (n NodeState) Dead() bool { return n.State == "DEAD" }

// Idled says that the autoscaler had no more use for it.
func (n NodeState) Idled() bool { return strings.HasPrefix(n.Message, "Terminated due to idle") }

// Stopped says that it was asked to end, which is how a cluster is scaled down by hand.
func (n NodeState) Stopped() bool { return strings.HasPrefix(n.Message, "Expected termination") }

// Preempted says that its cloud took it back.
func (n NodeState) Preempted() bool {
	return strings.HasPrefix(n.Message, "Terminated due to preemption")
}

// Nodes lists the live nodes and the dead ones. Only the GCS can answer it.
func (c Client) Nodes(ctx context.Context) ([]NodeState, error) {
	nodes, _, err := list[NodeState](ctx, c, "nodes", mostRows, true)
	return nodes, err
}

// NodeReport is what a node's agent last told the dashboard. Now is zero before its first report.
type NodeReport struct {
	Now      float64 `json:"now"`
	Hostname string  `json:"hostname"`
	// Memory is the total and the available bytes of the machine or the pod, and more.
	Memory []float64 `json:"mem"`
	Disks  map[string]struct {
		Used float64 `json:"used"`
	} `json:"disk"`
	Raylet struct {
		ObjectStoreUsed float64 `json:"objectStoreUsedMemory"`
		// Ray gives these numbers as text.
		Store struct {
			Capacity json.Number `json:"objectStoreBytesAvail"`
			Spilled  json.Number `json:"spilledBytesTotal"`
		} `json:"storeStats"`
		MetricsPort int `json:"metricsExportPort"`
	} `json:"raylet"`
	Agent   *Process  `json:"agent"`
	GCS     *Process  `json:"gcs"`
	Workers []Process `json:"workers"`
	Actors  map[string]struct {
		PID   int    `json:"pid"`
		Class string `json:"className"`
		State string `json:"state"`
	} `json:"actors"`
}

// Process is one on a node.
type Process struct {
	PID     int     `json:"pid"`
	Created float64 `json:"createTime"`
	CPU     float64 `json:"cpuPercent"`
	Files   float64 `json:"numFds"`
	// Title is the start of its command line, which Ray pads with hundreds of empty words.
	Title  [1]string `json:"cmdline"`
	Job    string    `json:"jobId"`
	Memory struct {
		RSS    float64 `json:"rss"`
		Shared float64 `json:"shared"`
	} `json:"memoryInfo"`
	FullMemory struct {
		USS float64 `json:"uss"`
	} `json:"memoryFullInfo"`
}

// OwnBytes leaves out what it shares, such as the object store.
func (p Process) OwnBytes() float64 {
	if p.FullMemory.USS > 0 {
		return p.FullMemory.USS
	}
	return p.Memory.RSS - p.Memory.Shared
}

// NodeReport asks past the dashboard's cache, which would give the answer to the request before.
func (c Client) NodeReport(ctx context.Context, nodeID string) (NodeReport, error) {
	var reply struct {
		Data struct {
			Detail NodeReport `json:"detail"`
		} `json:"data"`
	}
	err := c.Call(ctx, http.MethodGet, "/nodes/"+url.PathEscape(nodeID)+"?nocache=1", nil, &reply)
	return reply.Data.Detail, err
}

// ActorState is an actor that is or was alive.
type ActorState struct {
	ID       string          `json:"actor_id"`
	Class    string          `json:"class_name"`
	State    string          `json:"state"`
	NodeID   string          `json:"node_id"`
	PID      int             `json:"pid"`
	Restarts json.Number     `json:"num_restarts"`
	Cause    json.RawMessage `json:"death_cause"`
}

// Death is how an actor ended.
type Death int

// Killed is by ray.kill, which is also how Serve ends a replica that it no longer wants.
const (
	Killed Death = iota
	Crashed
	OutOfMemory
	WithItsNode
)

// Death reads Ray's message, which is all that every version has.
func (a ActorState) Death() Death {
	has := func(text string) bool { return strings.Contains(string(a.Cause), text) }
	switch {
	case has("oom_context") || has("NODE_OUT_OF_MEMORY"):
		return OutOfMemory
	case has("its node has died"):
		return WithItsNode
	case has("exit type: SYSTEM_ERROR") || has("exit type: USER_ERROR") || has("exit type: INTENDED_USER_EXIT"):
		return Crashed
	default:
		return Killed
	}
}

// ServeActors lists the controllers, proxies and replicas, dead ones too.
func (c Client) ServeActors(ctx context.Context) ([]ActorState, error) {
	actors, _, err := list[ActorState](ctx, c, "actors", mostRows, true, "ray_namespace", "serve")
	return actors, err
}

// Worker is a process that ran tasks or an actor.
type Worker struct {
	NodeID string `json:"node_id"`
	PID    int    `json:"pid"`
	EndMS  int64  `json:"end_time_ms"`
	// Name is its actor's class or its task's function. BusyWorkers sets these.
	Name, Actor, Job string  `json:"-"`
	StartMS          float64 `json:"-"`
}

// BusyWorkers lists those that run a task or an actor, but for the actors of Ray's own libraries.
func (c Client) BusyWorkers(ctx context.Context) (busy []Worker, _ error) {
	type row struct {
		Class     string `json:"class_name"`
		Task      string `json:"name"`
		Actor     string `json:"actor_id"`
		Job       string `json:"job_id"`
		NodeID    string `json:"node_id"`
		Namespace string `json:"ray_namespace"`
		PID       int    `json:"pid"`
		TaskPID   int    `json:"worker_pid"`
	}
	actors, _, err := list[row](ctx, c, "actors", mostRows, false, "state", "ALIVE")
	tasks, _, tasksErr := list[row](ctx, c, "tasks", mostRows, false, "state", "RUNNING", "type", "NORMAL_TASK")
	for _, a := range actors {
		if !SharedByRay(a.Namespace) && a.Class != "JobSupervisor" {
			busy = append(busy, Worker{NodeID: a.NodeID, PID: a.PID, Name: a.Class, Actor: a.Actor, Job: a.Job})
		}
	}
	for _, t := range tasks {
		if t.TaskPID != 0 {
			busy = append(busy, Worker{NodeID: t.NodeID, PID: t.TaskPID, Name: t.Task, Job: t.Job})
		}
	}
	return busy, cmp.Or(err, tasksErr)
}

var sharedNamespace = regexp.MustCompile(`^(serve$|_|ray[._]|Autoscaling|ActorLocationTracker$)`)

// SharedByRay knows the namespaces of the actors that Ray's libraries make once for a
// whole cluster. They count as the first user's, and serve every other.
func SharedByRay(namespace string) bool { return sharedNamespace.MatchString(namespace) }

// Actor gives an empty state for one that Ray has forgotten.
func (c Client) Actor(ctx context.Context, id string) (ActorState, error) {
	actors, _, err := list[ActorState](ctx, c, "actors", 1, false, "actor_id", id)
	return append(actors, ActorState{})[0], err
}

// CrashedWorkers lists those that went without a word, as they do when the kernel kills them.
func (c Client) CrashedWorkers(ctx context.Context) ([]Worker, error) {
	workers, _, err := list[Worker](ctx, c, "workers", mostRows, true, "exit_type", "SYSTEM_ERROR")
	return workers, err
}

// KilledForMemory lists the workers that Ray has killed because their node was short of it.
func (c Client) KilledForMemory(ctx context.Context) ([]Worker, error) {
	workers, _, err := list[Worker](ctx, c, "workers", mostRows, false, "exit_type", "NODE_OUT_OF_MEMORY")
	return workers, err
}

// RayletsAnswer has the dashboard call every raylet, which no other request does. Ray itself takes
// a minute to give up on one that hangs. A dashboard that cannot tell counts as yes.
func (c Client) RayletsAnswer(ctx context.Context, withinS int) bool {
	var reply struct {
		Data struct {
			Result struct {
				Warning string `json:"partial_failure_warning"`
			} `json:"result"`
		} `json:"data"`
	}
	said := ""
	if err := c.Call(ctx, http.MethodGet, "/api/v0/objects?limit=1&timeout="+strconv.Itoa(withinS), nil, &reply); err != nil {
		said = err.Error()
	}
	return !strings.Contains(said+reply.Data.Result.Warning, "Failed to query data from raylet")
}

// MetricsTargets gives the addresses that Prometheus would scrape: the nodes', and last the dashboard's own.
func (c Client) MetricsTargets(ctx context.Context) (targets []string, err error) {
	var groups []struct {
		Targets []string `json:"targets"`
	}
	err = c.Call(ctx, http.MethodGet, "/api/prometheus/sd", nil, &groups)
	for _, group := range groups {
		targets = append(targets, group.Targets...)
	}
	return targets, err
}

// GCSTables counts the entries of the GCS's bounded tables. Dead actors are among them.
type GCSTables struct{ Tasks, Actors int }

var tablesInLog = regexp.MustCompile(`(?s)Registered actors count: (\d+)\s+- Destroyed actors count: (\d+).*?task events stored: (\d+)`)

// GCSTables reads the state that the GCS logs every minute. To list the tasks, the GCS would copy them all.
func (c Client) GCSTables(ctx context.Context, headID string) (GCSTables, error) {
	log, err := c.LogTail(ctx, headID, "gcs_server.out", 1000)
	found := tablesInLog.FindAllStringSubmatch(log, -1)
	if len(found) == 0 {
		return GCSTables{}, cmp.Or(err, errors.New("the end of the GCS's log has no state"))
	}
	count := func(i int) int {
		n, _ := strconv.Atoi(found[len(found)-1][i]) // They are digits.
		return n
	}
	return GCSTables{Tasks: count(3), Actors: count(1) + count(2)}, nil
}

// Stack has py-spy on the node dump a process's threads. Older Rays find the node by its IP.
func (c Client) Stack(ctx context.Context, node Node, pid int) (text string, err error) {
	query := url.Values{"pid": {strconv.Itoa(pid)}, "node_id": {node.ID}, "ip": {node.IP}}
	err = c.Call(ctx, http.MethodGet, "/worker/traceback?"+query.Encode(), nil, &text)
	return text, err
}

// LogTail gives the last lines of a file in a node's folder of logs.
func (c Client) LogTail(ctx context.Context, nodeID, file string, lines int) (text string, err error) {
	query := url.Values{"node_id": {nodeID}, "filename": {strings.TrimPrefix(file, "/")}, "lines": {strconv.Itoa(lines)}}
	err = c.Call(ctx, http.MethodGet, "/api/v0/logs/file?"+query.Encode(), nil, &text)
	return text, err
}
