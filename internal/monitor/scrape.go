package monitor

import (
	"context"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/longhaul-tests/longhaul/internal/ray"
	"github.com/longhaul-tests/longhaul/result"
)

const (
	// scrapeEvery is long, since an agent needs some tens of milliseconds for its page of metrics.
	scrapeEvery     = 30 * time.Second
	scrapesPerRound = 3
	scrapeTimeout   = 3 * time.Second
	// What an entry of the GCS's bounded tables may take. Measured on Ray 2.54, a task takes a third of this.
	mbPerTask  = 0.008
	mbPerActor = 0.1
)

var scraped = []string{
	"ray_component_uss_mb", "ray_component_num_fds", "ray_component_cpu_percentage",
	"ray_gcs_task_manager_task_events_stored", "ray_gcs_actors_count",
}

// scrape reads from Ray's metrics what the dashboard lacks: the raylets, the dashboard's own
// processes, and how full the GCS's tables are. Where they cannot be reached, those are left out.
func (m *Monitor) scrape(ctx context.Context) {
	var head *node
	var due []*node
	for _, n := range m.Nodes {
		if n.Head && !n.Dead {
			head = n
		}
		if !n.Dead && n.MetricsPort != 0 && !m.now.Before(n.ScrapeAt) {
			due = append(due, n)
		}
	}
	if head == nil || len(due) == 0 || m.course.Outlook != "" || !m.reachesNodes(ctx, head) {
		return
	}
	slices.SortFunc(due, func(a, b *node) int { return a.ScrapeAt.Compare(b.ScrapeAt) })
	if i := slices.Index(due, head); i > 0 { // The GCS cannot wait for its turn.
		due[0], due[i] = due[i], due[0]
	}
	for _, n := range due[:min(len(due), scrapesPerRound)] {
		n.ScrapeAt = m.now.Add(scrapeEvery)
		m.scrapeTarget(ctx, n, net.JoinHostPort(n.IP, strconv.Itoa(n.MetricsPort)))
		if !n.Head {
			continue
		}
		if targets, _ := call(ctx, m, m.ray.MetricsTargets); len(targets) > 0 {
			if host, port, _ := net.SplitHostPort(targets[len(targets)-1]); host == n.IP && port != "0" {
				m.scrapeTarget(ctx, n, targets[len(targets)-1])
			}
		}
	}
}

// reachesNodes is false behind a tunnel or a proxy, where a node's address may be some other machine's.
func (m *Monitor) reachesNodes(ctx context.Context, head *node) bool {
	if !m.config.shared() {
		return true
	}
	dashboard, err := url.Parse(m.ray.URL)
	if err != nil {
		return false
	}
	addresses, _ := net.DefaultResolver.LookupHost(ctx, dashboard.Hostname())
	return slices.Contains(addresses, head.IP)
}

func (m *Monitor) scrapeTarget(ctx context.Context, n *node, target string) {
	ctx, cancel := context.WithTimeout(ctx, scrapeTimeout)
	defer cancel()
	client, path := m.ray, ray.NodeMetricsPath+target
	if m.config.Access.Transport == nil && (m.config.local() || m.config.shared()) {
		client, path = ray.Client{URL: "http://" + target}, "/metrics"
	}
	var page string
	if client.Call(ctx, http.MethodGet, path, nil, &page) != nil {
		return
	}
	type found struct {
		identity
		usage
	}
	processes, tablesMB := map[int]found{}, -1.0
	for _, sample := range samplesIn(page) {
		label := func(name string) string { return string(sample.Metric[model.LabelName(name)]) }
		pid, _ := strconv.Atoi(label("pid"))
		p, value := processes[pid], float64(sample.Value)
		switch label(model.MetricNameLabel) {
		case "ray_gcs_task_manager_task_events_stored":
			tablesMB = max(tablesMB, 0) + value*mbPerTask
		case "ray_gcs_actors_count":
			if state := label("State"); state == "Registered" || state == "Destroyed" {
				tablesMB = max(tablesMB, 0) + value*mbPerActor
			}
		case "ray_component_uss_mb":
			p.MemoryMB = value
		case "ray_component_num_fds":
			p.Files = value
		default:
			p.CPU = value
		}
		if module, isDashboard := strings.CutPrefix(label("Component"), "dashboard"); isDashboard {
			processes[pid] = found{identity{Role: result.Dashboard, Name: strings.TrimPrefix(module, "_")}, p.usage}
		} else if module == "raylet" {
			processes[pid] = found{identity{Role: result.Raylet}, p.usage}
		}
	}
	if tablesMB >= 0 {
		m.Leaks.Tables.Add(m.seconds(m.now), tablesMB)
	}
	for pid, p := range processes {
		if pid != 0 && p.MemoryMB > 0 {
			m.record(n, pid, 0, p.identity, p.usage)
		}
	}
}

// samplesIn parses only the lines that are wanted, which are a few in thousands.
func samplesIn(page string) model.Vector {
	var wanted strings.Builder
	for line := range strings.Lines(page) {
		if name, _, _ := strings.Cut(line, "{"); slices.Contains(scraped, name) {
			wanted.WriteString(line)
		}
	}
	decoder := expfmt.SampleDecoder{
		Dec: expfmt.NewDecoder(strings.NewReader(wanted.String()), expfmt.NewFormat(expfmt.TypeTextPlain)), Opts: &expfmt.DecodeOptions{},
	}
	var all model.Vector
	for family := (model.Vector{}); decoder.Decode(&family) == nil; {
		all = append(all, family...)
	}
	return all
}
