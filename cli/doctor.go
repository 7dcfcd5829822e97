package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/longhaul-tests/longhaul/internal/base/shell"
	"github.com/longhaul-tests/longhaul/internal/load/tool"
	"github.com/longhaul-tests/longhaul/internal/machine/install"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/result"
)

// finding is one line of the doctor's report.
type finding struct {
	Name string `json:"name"`
	// Status is ok, note (nothing stands in the way of a run) or problem.
	Status string `json:"status"`
	Detail string `json:"detail"`
}

func (a *app) doctorCommand() *cobra.Command {
	var installNow bool
	command := &cobra.Command{
		Use:     "doctor",
		Short:   "Check that this machine can run tests",
		Long:    "Check longhaul's folders, the programs that it needs, and the connection to Temporal.\nThe command exits 12 if it finds a problem.",
		Example: "  longhaul doctor\n  longhaul doctor --install    # when you build a CI image",
		Args:    cobra.NoArgs,
		RunE:    a.withBackend(func(ctx context.Context, b *backend, _ []string) error { return a.doctor(ctx, b, installNow) }),
	}
	command.Flags().BoolVar(&installNow, "install", false, "install the programs that are missing")
	return withFlags(command, a.resultsFlag, a.taskQueueFlag, a.jsonFlag)
}

func (a *app) doctor(ctx context.Context, b *backend, installNow bool) error {
	installer := install.Installer{Cache: b.home.Cache, Offline: !installNow, Progress: func(line string) { a.say("%s", line) }}
	findings := []finding{checkFolder("home", b.home.Dir), checkFolder("cache", b.home.Cache), checkStore(ctx, b.results)}
	program := func(name string, found install.Program, err error) {
		f := finding{name, "ok", strings.TrimSpace(fmt.Sprintf("%s %s (%s)", found.Version, found.Path, found.Source))}
		if err != nil {
			f.Status, f.Detail = "problem", err.Error()
		}
		// Few tests need a load tool. A run installs what else it lacks, and Ray needs a package manager for that.
		optional := tool.Named(name).Program != nil
		if errors.Is(err, install.ErrMissing) && (optional || !installNow && (name != "ray" || installer.Method() != "")) {
			f.Status = "note"
		}
		findings = append(findings, f)
	}
	if b.embedded != nil {
		temporal, err := installer.Temporal(ctx)
		program("temporal", temporal, err)
	}
	ray, err := installer.Ray(ctx, "", "")
	program("ray", ray, err)
	for _, name := range slices.Sorted(slices.Values(tool.Names())) {
		if tool.Named(name).Program != nil {
			found, err := installer.Tool(ctx, name)
			program(name, found, err)
		}
	}
	findings = append(findings, b.checkTemporal(ctx)...)

	var rows [][]string
	code := result.ExitPassed
	for _, f := range findings {
		rows = append(rows, []string{f.Status, f.Name, f.Detail})
		if f.Status == "problem" {
			code = result.ExitInfra
		}
	}
	if err := a.print(findings, func() string { return table(rows) }); err != nil {
		return err
	}
	return exitWith(code)
}

func checkStore(ctx context.Context, location string) finding {
	if !store.IsURL(location) {
		return checkFolder("results", location)
	}
	if _, reason := verdict.Of(store.Check(ctx, location)); reason != "" {
		return finding{"results", "problem", reason}
	}
	return finding{"results", "ok", location}
}

func checkFolder(name, dir string) finding {
	err := os.MkdirAll(dir, 0o777)
	if err == nil {
		var probe string
		if probe, err = os.MkdirTemp(dir, ".doctor-"); err == nil {
			err = os.Remove(probe)
		}
	}
	var stat syscall.Statfs_t
	if err == nil {
		err = syscall.Statfs(dir, &stat)
	}
	if err != nil {
		return finding{name, "problem", err.Error()}
	}
	free := float64(stat.Bavail) * float64(stat.Bsize) / (1 << 30)
	f := finding{name, "ok", fmt.Sprintf("%s, %.1f GiB free", dir, free)}
	if free < 2 {
		f.Status = "note"
	}
	return f
}

func (b *backend) checkTemporal(ctx context.Context) []finding {
	if b.embedded != nil {
		findings := []finding{{"server", "ok", "embedded; it starts with the first run"}}
		if b.embedded.Serving() {
			findings[0].Detail = "embedded, running at " + b.embedded.Ports().Address()
		}
		for _, w := range b.embedded.Workers() {
			f := finding{"worker", "ok", "running, for " + w.RunID()}
			if !w.Alive() {
				f.Status, f.Detail = "note", "not running: `longhaul watch "+shell.Word(w.RunID())+"` brings it back"
			}
			findings = append(findings, f)
		}
		return findings
	}
	queue := cmp.Or(b.TaskQueue, protocol.DefaultTaskQueue)
	if err := b.connect(ctx); err != nil {
		_, reason := verdict.Of(err)
		return []finding{{"server", "problem", reason}}
	}
	pollers, err := b.pollers(ctx, queue)
	if err != nil {
		return []finding{{"server", "problem", b.options.HostPort + ": " + err.Error()}}
	}
	workers := finding{"worker", "ok", fmt.Sprintf("%d polled the task queue %s lately", pollers, queue)}
	if pollers == 0 {
		workers.Status, workers.Detail = "problem", "no worker polls the task queue "+queue+": start `longhaul worker`"
	}
	return []finding{{"server", "ok", b.options.HostPort}, workers}
}
