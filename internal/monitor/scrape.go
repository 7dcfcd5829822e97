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
	scrapeEvery   = 30 * time.Second
	scrapeTimeout = 3 * time.Second
)

var scraped = []string{"ray_component_uss_mb", "ray_component_num_fds", "ray_component_cpu_percentage"}

// scrapeDashboard reads the dashboard's own processes from its page of metrics, where that can be reached.
//
// An agent's page has more, but is never read. Before Ray 2.57, a scrape that meets the first report of
// a metric deadlocks the agent, and with it the node's jobs. It also takes the gauges from the next scraper.
func (m *Monitor) scrapeDashboard(ctx context.Context, head *node) {
	if !m.reachesNodes(ctx, head) {
		return
	}
	targets, _ := call(ctx, m, m.ray.MetricsTargets)
	if len(targets) == 0 {
		return
	}
	target := targets[len(targets)-1]
	host, port, _ := net.SplitHostPort(target)
	for _, n := range m.Nodes {
		if mayBeItsAgent := n.MetricsPort == 0 || strconv.Itoa(n.MetricsPort) == port; !n.Dead && n.IP == host && mayBeItsAgent {
			return
		}
	}
	if host == head.IP && port != "0" {
		m.scrapeTarget(ctx, head, target)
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
	processes := map[int]found{}
	for _, sample := range samplesIn(page) {
		module, isDashboard := strings.CutPrefix(string(sample.Metric["Component"]), "dashboard")
		pid, err := strconv.Atoi(string(sample.Metric["pid"]))
		if !isDashboard || err != nil {
			continue
		}
		p := found{identity{Role: result.Dashboard, Name: strings.TrimPrefix(module, "_")}, processes[pid].usage}
		switch value := float64(sample.Value); sample.Metric[model.MetricNameLabel] {
		case "ray_component_uss_mb":
			p.MemoryMB = value
		case "ray_component_num_fds":
			p.Files = value
		default:
			p.CPU = value
		}
		processes[pid] = p
	}
	for pid, p := range processes {
		if p.MemoryMB > 0 {
			m.record(n, pid, 0, p.identity, p.usage)
		}
	}
}

// samplesIn parses only the lines that are wanted.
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
