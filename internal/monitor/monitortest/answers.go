package monitortest

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/longhaul-tests/longhaul/internal/ray"
)

type object = map[string]any

func (d *Dashboard) answer(path string, query url.Values) any {
	id, isReport := strings.CutPrefix(path, "/nodes/")
	switch {
	case isReport:
		return object{"data": object{"detail": d.Nodes[slices.IndexFunc(d.Nodes, func(n *Node) bool { return n.ID == id })].report()}}
	case path == "/api/version":
		return object{}
	case path == "/api/serve/applications/":
		return d.serve()
	case path == "/api/jobs/":
		return []object{{"submission_id": "ours-job", "job_id": "ours"}, {"submission_id": "theirs-job", "job_id": "theirs"}}
	case path == "/api/prometheus/sd":
		return []object{{"targets": d.MetricsTargets}}
	case strings.HasPrefix(path, ray.NodeMetricsPath):
		d.Scraped = append(d.Scraped, strings.TrimPrefix(path, ray.NodeMetricsPath))
		return fmt.Sprintf("ray_component_uss_mb{Component=\"dashboard\",pid=\"%d\"} 90.5\n", 1_000_000+d.Restarts)
	case query.Get("filename") == "gcs_server.out" && !d.NoisyLog:
		if time.Since(d.loggedAt) >= time.Minute {
			d.loggedAt, d.loggedTasks = time.Now(), d.Tasks
		}
		return fmt.Sprintf("- Registered actors count: 8\n- Destroyed actors count: 14\n\n-Current num of task events stored: %.0f\n", d.loggedTasks)
	case path == "/worker/traceback":
		return "Thread 1 (idle)"
	case strings.HasPrefix(path, "/api/v0/"):
		return object{"data": object{"result": d.table(strings.TrimPrefix(path, "/api/v0/"), query.Get("filter_values"))}}
	default:
		return nil
	}
}

func (d *Dashboard) table(name, filter string) object {
	rows, warning := []object{}, ""
	for i, n := range d.Nodes {
		if name == "nodes" {
			rows = append(rows, object{"node_id": n.ID, "node_ip": n.IP, "is_head_node": i == 0, "state": stateOf(n.Death), "state_message": n.Death})
		}
		if name == "objects" && n.Frozen && n.Death == "" {
			warning = "The returned data may contain incomplete result. Failed to query data from raylet."
		}
		for _, p := range n.Processes {
			if name == "workers" && strings.Contains(p.Death, filter) || name == "actors" && (strings.HasPrefix(p.Class, "Serve") || p.Class == "ProxyActor") {
				row := p.actor(n)
				row["class_name"], row["state"], row["num_restarts"] = p.Class, stateOf(p.Death), fmt.Sprint(p.Restarts)
				row["end_time_ms"] = time.Now().UnixMilli()
				row["death_cause"] = object{"actor_died_error_context": object{"error_message": p.Death}}
				rows = append(rows, row)
			}
		}
	}
	return object{"result": rows, "num_filtered": len(rows), "partial_failure_warning": warning}
}

func stateOf(death string) string {
	if death != "" {
		return "DEAD"
	}
	return "ALIVE"
}

func (p *Process) actor(n *Node) object {
	return object{"actor_id": fmt.Sprintf("%032x", p.PID), "node_id": n.ID, "pid": p.PID}
}

func (n *Node) report() object {
	if !n.Frozen {
		n.reportedAt = time.Now()
	}
	workers, actors, usedMB := []object{}, object{}, n.OthersMB
	report := object{"now": float64(n.reportedAt.UnixMilli()) / 1000, "hostname": n.IP, "raylet": object{"metricsExportPort": 8080}}
	for _, p := range n.Processes {
		if p.Death != "" || time.Now().Before(p.ListedAt) {
			continue
		}
		usedMB += p.MemoryMB
		stats := object{
			"pid": p.PID, "createTime": 1e9, "numFds": p.Files, "jobId": p.Job, "cmdline": []string{"ray::IDLE", "", ""},
			"memoryFullInfo": object{"uss": p.MemoryMB * 1e6},
		}
		if p.Class == "gcs" || p.Class == "agent" {
			report[p.Class] = stats
			continue
		}
		if workers = append(workers, stats); p.Class != "" {
			actors[fmt.Sprint(p.PID)] = object{"pid": p.PID, "className": p.Class, "state": "ALIVE"}
		}
	}
	report["workers"], report["actors"], report["mem"] = workers, actors, []float64{16e9, 16e9 - usedMB*1e6}
	return report
}

func (d *Dashboard) serve() object {
	status, proxies, apps, replicas := object{}, object{}, object{}, map[string][]object{}
	for _, n := range d.Nodes {
		for _, p := range n.Processes {
			actor := p.actor(n)
			switch parts := strings.Split(p.Class, ":"); {
			case p.Death != "":
			case p.Class == "ServeController":
				status["controller_info"] = actor
			case p.Class == "ProxyActor":
				actor["status"], proxies[n.ID] = "HEALTHY", actor
			case parts[0] == "ServeReplica":
				actor["state"], replicas[parts[1]] = "RUNNING", append(replicas[parts[1]], actor)
			}
		}
	}
	for name, app := range d.Apps {
		model := object{"status": "HEALTHY", "target_num_replicas": app.Target, "replicas": replicas[name]}
		apps[name] = object{"status": app.Status, "last_deployed_time_s": app.Deployed, "deployments": object{"Model": model}}
	}
	status["proxies"], status["applications"] = proxies, apps
	return status
}
