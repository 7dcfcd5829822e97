// Package telemetry serves a worker's health and its Prometheus metrics.
package telemetry

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.temporal.io/sdk/client"

	"github.com/longhaul-tests/longhaul/internal/machine/home"
	"github.com/longhaul-tests/longhaul/internal/machine/reexec"
)

const checkWithin = 3 * time.Second

// Monitor is the HTTP server of one worker. It is not ready until it has a check.
type Monitor struct {
	// Address is where it listens.
	Address string
	// Metrics is for the worker's client of Temporal.
	Metrics client.MetricsHandler

	check  atomic.Pointer[func(context.Context) error]
	server *http.Server
}

// Listen serves /healthz, /readyz and /metrics until Close.
func Listen(address string, folders home.Home) (*Monitor, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "longhaul_build_info", Help: "The worker's version.", ConstLabels: prometheus.Labels{"version": reexec.Version()},
		}, func() float64 { return 1 }),
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "longhaul_open_runs", Help: "The runs that have a workspace on this machine.",
		}, func() float64 { return float64(openRuns(folders)) }),
	)
	m := &Monitor{Address: listener.Addr().String(), Metrics: handler{registry, new(sync.Map), make([]string, len(labels))}}
	m.SetReadiness(func(context.Context) error { return errors.New("the worker is starting") })

	mux := http.NewServeMux()
	// This asks nothing of Temporal: restarting a container would not mend that, and ends its runs' processes.
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", m.serveReadiness)
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	m.server = &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = m.server.Serve(listener) }() // If it ends early, the probes fail.
	return m, nil
}

// SetReadiness makes check decide /readyz from now on.
func (m *Monitor) SetReadiness(check func(context.Context) error) { m.check.Store(&check) }

// Close ends the server.
func (m *Monitor) Close() { _ = m.server.Close() }

func (m *Monitor) serveReadiness(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), checkWithin)
	defer cancel()
	if err := (*m.check.Load())(ctx); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	_, _ = fmt.Fprintln(w, "ok")
}

func openRuns(folders home.Home) int {
	root, _ := folders.Workspaces()
	entries, _ := os.ReadDir(root) // A folder that cannot be read has none that can go on.
	attempts := map[string]bool{}
	for _, entry := range entries {
		// The workspaces that were offered to one attempt differ in what follows the last dot.
		if name := entry.Name(); entry.IsDir() && !strings.HasPrefix(name, ".") {
			attempts[strings.TrimSuffix(name, filepath.Ext(name))] = true
		}
	}
	return len(attempts)
}
