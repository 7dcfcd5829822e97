package main

import (
	"fmt"
	"math"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	psutil "github.com/shirou/gopsutil/v4/process"

	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/monitor/monitortest"
)

// monitored is an embedded run that does nothing but watch its cluster.
type monitored struct {
	home    string
	monitor int
}

// startMonitored returns once the run's steps are over, but for a sleep that the row's end cancels.
func (b *bench) startMonitored(top, steps string) (m monitored, serveURL string) {
	env, home := b.installation()
	ready := filepath.Join(b.folder(), "ready")
	test := b.testFile(fmt.Sprintf("%s\nsteps:\n%s  - command: echo $LONGHAUL_SERVE_URL > %s\n  - sleep: 1h\n", top, steps, ready))
	run := b.spawn(append(env, "LONGHAUL_PYTHON="+must(b.installer.Ray(b.ctx, "", "")).Path), b.binary, "run", test)
	b.atEnd(func() {
		_ = run.Process.Signal(os.Interrupt) // It may have ended.
		<-run.ended
		awaitExit(home)
	})
	b.until("the run is ready", time.Second, func() bool {
		content, _ := os.ReadFile(ready)
		serveURL = strings.TrimSpace(string(content))
		return serveURL != ""
	})
	m = monitored{home: home}
	m.monitor = m.processes("__monitor")[0]
	b.atEnd(func() { _ = syscall.Kill(m.monitor, syscall.SIGCONT) })
	return m, serveURL
}

// processes gives the ids of the run's own whose command line has a text.
func (m monitored) processes(containing string) (pids []int) {
	for _, p := range must(psutil.Processes()) {
		env, _ := p.Environ()
		if line, _ := p.Cmdline(); slices.Contains(env, "LONGHAUL_HOME="+m.home) && strings.Contains(line, containing) {
			pids = append(pids, int(p.Pid))
		}
	}
	return pids
}

// shareOf gives the percentage of a core that processes use over a time.
func (b *bench) shareOf(pids []int, stretch time.Duration) float64 {
	used := func() (seconds float64) {
		for _, pid := range pids {
			seconds += cpuSecondsOf(pid)
		}
		return seconds
	}
	began, before := time.Now(), used()
	poll.Sleep(b.ctx, stretch)
	check(b.ctx.Err())
	return 100 * (used() - before) / time.Since(began).Seconds()
}

// monitor compares one cluster with itself, while its monitor runs and while that is under SIGSTOP.
func (b *bench) monitor() []line {
	m, serveURL := b.startMonitored("cluster: {local: {nodes: 5}}", "  - serve: {app: echo, replicas: 5}\n")
	own, dashboard := []int{m.monitor}, slices.Concat(m.processes("ray-dashboard"), m.processes("dashboard.py"))
	sides := func(measure func() figures) (on, off series) {
		with := func(signal syscall.Signal) func() figures {
			return func() figures {
				check(syscall.Kill(m.monitor, signal))
				return measure()
			}
		}
		measured := b.alternate(with(syscall.SIGCONT), with(syscall.SIGSTOP))
		return measured[0], measured[1]
	}
	load := func() figures {
		return metricsOf(b.run(nil, b.binary, "load", serveURL+"/echo", "--connections", "20", "--duration", "10s", "--json"))
	}
	load() // Serve warms up, and the dashboard learns of its workers.
	on, off := sides(load)
	throughput, ratio := comparison{
		what: "Serve's replies a second", figure: "throughput", format: "%.0f", peerName: "unwatched", ours: on, peer: off,
	}.line()
	noise := (off.most("throughput") - slices.Min(off.all("throughput"))) / off.median("throughput")
	throughput.goal, throughput.holds = fmt.Sprintf("within the %.0f%% by which the unwatched turns differ", 100*noise), math.Abs(ratio-1) < noise

	dashboardOff := b.shareOf(dashboard, 30*time.Second)
	check(syscall.Kill(m.monitor, syscall.SIGCONT))
	dashboardOn, percent := b.shareOf(dashboard, 30*time.Second), b.shareOf(own, 30*time.Second)
	return []line{throughput, {
		what: "share of a core for five nodes, with what it adds to the dashboard's", goal: "< 2%", holds: percent+dashboardOn-dashboardOff < 2,
		ours: fmt.Sprintf("%.2f%% + %.2f%%", percent, dashboardOn-dashboardOff), result: fmt.Sprintf("%.2f%%", percent+dashboardOn-dashboardOff),
	}}
}

// fleet lasts for seven passes over the nodes. The peak of a single one depends on when garbage is collected.
func (b *bench) fleet() []line {
	const pass = 260 * time.Second
	dashboard := monitortest.New(1000)
	server := httptest.NewServer(dashboard)
	b.atEnd(server.Close)
	m, _ := b.startMonitored("cluster: {attach: '"+server.URL+"'}", "")
	requests := func() float64 {
		dashboard.Lock()
		defer dashboard.Unlock()
		return float64(dashboard.Requests)
	}
	passes := takeTurns(7, func() figures {
		before, memory, percent := requests(), 0.0, 0.0
		for range int(pass.Seconds()) {
			percent += b.shareOf([]int{m.monitor}, time.Second) / pass.Seconds()
			memory = max(memory, memoryMBOf(m.monitor, "RssAnon"))
		}
		return figures{"rate": (requests() - before) / pass.Seconds(), "mb": memory, "percent": percent}
	})[0]
	return []line{
		{what: "requests a second to a dashboard of 1,000 nodes", ours: fmt.Sprintf("%.1f", passes.most("rate")), goal: "≤ 6", holds: passes.most("rate") <= 6},
		{what: "share of a core", ours: fmt.Sprintf("%.2f%%", passes.median("percent"))},
		flat("its peak memory in the last three passes over the nodes", "the three before", passes[1:4].most("mb"), passes[4:].most("mb")),
	}
}
