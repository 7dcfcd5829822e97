package monitor

import (
	"fmt"
	"maps"
	"slices"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/ray"
)

// checkApps judges an app once it has run: until then, it is its step's or its script's to wait for.
func (m *Monitor) checkApps(status ray.ServeStatus, l *look) {
	maps.DeleteFunc(m.Serve.Apps, func(name string, _ bool) bool { return status.Applications[name].Status == "" })
	for _, name := range m.apps {
		state := status.Applications[name].Status
		going := state == "" || state == "DELETING"
		m.Serve.Deleted[name] = going && (m.Serve.Deleted[name] || m.scriptHasRun())
		if going && !m.Serve.Deleted[name] {
			l.ail(ailment{Name: name, What: "the app " + name + " was gone"})
		}
	}
	for name, app := range status.Applications {
		planned := app.Status == "DELETING" || app.Status == "DEPLOYING" && (m.course.Outlook == "" || !slices.Contains(m.apps, name))
		planned = planned || app.Status == "DEPLOY_FAILED" && disk.Exists(machine.Workspace(m.config.Workspace).FailedRollout())
		switch {
		case !m.ownsApp(name):
		case app.Status == "RUNNING":
			m.Serve.Apps[name] = true
		case (m.Serve.Apps[name] || slices.Contains(m.apps, name)) && !planned:
			l.ail(ailment{Name: name, What: fmt.Sprintf("the app %s was %s", name, app.Status), Detail: complaintOf(app)})
		}
	}
}

func complaintOf(app ray.Application) string {
	for _, name := range slices.Sorted(maps.Keys(app.Deployments)) {
		if d := app.Deployments[name]; d.Status != "HEALTHY" && d.Message != "" {
			return name + ": " + ray.Gist(d.Message)
		}
	}
	return ray.Gist(app.Message)
}
