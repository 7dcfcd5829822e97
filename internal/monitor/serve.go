package monitor

import (
	"context"
	"maps"
	"slices"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/ray"
	"github.com/longhaul-tests/longhaul/result"
)

// serveState joins two views. Serve's status says what the controller means to do, and Ray's
// table of actors says how each one ended.
type serveState struct {
	// Actors are those in the status, and those that have left it and are not yet known to be dead.
	Actors map[string]*serveActor `json:"actors"`
	// Apps has those that have been running.
	Apps map[string]bool `json:"apps"`
	// Deleted has the run's apps that its own scripts have removed.
	Deleted map[string]bool `json:"deleted"`
	// Dead has the ids of the actors whose death has been dealt with. It is nil before the first look.
	Dead map[string]bool `json:"dead"`
	// Restarts counts those of the live controller, by its id.
	Restarts map[string]int64 `json:"restarts"`
	// Started says that there has been a controller.
	Started bool `json:"started"`
	// Lost are the latest that died unplanned, for their logs.
	Lost []serveActor `json:"lost"`
}

type serveActor struct {
	identity
	ray.ServeActor
	// Wanted says that, at the last look that found it working, Serve had no plan to end it.
	Wanted bool `json:"wanted"`
	// Deployed and Target are its app's and its deployment's at that look.
	Deployed float64 `json:"deployed,omitempty"`
	Target   int     `json:"target,omitempty"`
	// Controller is the id of the one at that look.
	Controller string `json:"controller"`
	// Left says that it has stopped working, so that Wanted is final.
	Left bool `json:"left,omitempty"`
}

// watchServe leaves Serve's API alone until there is a Serve, since the first request makes the dashboard load it.
func (m *Monitor) watchServe(ctx context.Context, l *look) {
	m.Serve.Started = m.Serve.Started || len(m.apps) > 0 || m.usesServe()
	if m.Serve.Started {
		switch status, err := call(ctx, m, m.ray.Serve); {
		case err == nil:
			m.takeStatus(status, l)
		case m.wayIsDown(err):
			l.blind = err
		default:
			l.ail(ailment{Role: result.Controller, What: "Serve's controller did not answer", Silent: true})
		}
	}
	// The first look notes who was dead before the run.
	if m.Serve.Started || m.Serve.Dead == nil {
		m.paced("actors", 0, func() {
			if actors, err := call(ctx, m, m.ray.ServeActors); err == nil {
				m.takeActors(actors)
				m.Faults.expire(m.now)
			} else {
				l.partial = err
			}
		})
	} else {
		m.Faults.expire(m.now)
	}
}

// usesServe says that there is a Serve which a script has started, or which a load may be going through.
func (m *Monitor) usesServe() bool {
	loads := slices.ContainsFunc(m.course.Steps, func(s protocol.StepSpan) bool { return s.Traits.Stresses })
	for _, p := range m.Processes {
		if p.Role == result.Controller {
			return loads || !m.config.shared()
		}
	}
	return false
}

func (m *Monitor) takeStatus(status ray.ServeStatus, l *look) {
	if m.Serve.Actors == nil {
		m.Serve.Actors, m.Serve.Apps, m.Serve.Deleted = map[string]*serveActor{}, map[string]bool{}, map[string]bool{}
	}
	working, replicas := map[string]bool{}, 0
	take := func(a serveActor) {
		if known := m.Serve.Actors[a.ID]; known != nil && a.PID == 0 {
			a.PID = known.PID
		}
		if a.ID != "" && !m.Serve.Dead[a.ID] {
			a.Controller = status.Controller.ID
			m.Serve.Actors[a.ID], working[a.ID] = &a, true
		}
	}
	take(serveActor{identity: identity{Role: result.Controller}, ServeActor: status.Controller})
	for _, proxy := range status.Proxies {
		if proxy.Status != "UNHEALTHY" {
			take(serveActor{identity: identity{Role: result.Proxy}, ServeActor: proxy.ServeActor, Wanted: proxy.Status == "HEALTHY"})
		}
	}
	for name, app := range status.Applications {
		if !m.ownsApp(name) {
			continue
		}
		for deploymentName, d := range app.Deployments {
			for _, replica := range d.Replicas {
				if replica.State != "RUNNING" && replica.State != "PENDING_MIGRATION" {
					continue
				}
				replicas++
				take(serveActor{
					identity: identity{Role: result.Replica, Name: deploymentName, App: name}, ServeActor: replica.ServeActor,
					Wanted: replica.State == "RUNNING" && !isChanging(app, d), Deployed: app.Deployed, Target: d.Target,
				})
			}
		}
	}
	for id, a := range m.Serve.Actors {
		if !working[id] && !a.Left {
			a.Left, a.Wanted = true, a.Wanted && a.stillWanted(status)
		}
	}
	m.values[result.Replicas] = float64(replicas)
	m.checkApps(status, l)
}

func isChanging(app ray.Application, d ray.Deployment) bool {
	return app.Status == "DEPLOYING" || app.Status == "DELETING" || d.Status == "UPDATING" || d.Status == "DOWNSCALING"
}

// stillWanted says that no redeploy, deletion or scaling down has come since the actor last worked.
func (a serveActor) stillWanted(status ray.ServeStatus) bool {
	if a.Role == result.Proxy {
		_, hasOne := status.Proxies[a.NodeID]
		return hasOne && status.Controller.ID == a.Controller
	}
	app := status.Applications[a.App]
	d, exists := app.Deployments[a.Name]
	return exists && !isChanging(app, d) && app.Deployed == a.Deployed && d.Target >= a.Target
}

// unexplained says that a wanted actor has stopped working, and Ray has not yet said how.
func (s serveState) unexplained() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(s.Actors)), func(a *serveActor) bool { return a.Left && a.Wanted })
}

// takeActors also finds an actor that lived and crashed between two looks.
func (m *Monitor) takeActors(actors []ray.ActorState) {
	dead, restarts, listed := map[string]bool{}, map[string]int64{}, map[string]bool{}
	for _, actor := range actors {
		who, known := identify(actor.Class), m.Serve.Actors[actor.ID]
		listed[actor.ID] = true
		if known != nil {
			known.PID = actor.PID // The status has only a replica's.
		}
		counts := m.Serve.Dead != nil && who.Role != result.Worker && (who.Role != result.Replica || m.ownsApp(who.App))
		switch {
		case actor.State != "DEAD" && who.Role == result.Controller:
			restarts[actor.ID], _ = actor.Restarts.Int64()
			if counts && restarts[actor.ID] > m.Serve.Restarts[actor.ID] {
				for range restarts[actor.ID] - m.Serve.Restarts[actor.ID] {
					m.note(incident{Finding: who.finding(result.Crash), Verb: "was restarted", FollowsHead: true}, m.node(actor.NodeID))
				}
			}
		case actor.State != "DEAD":
		case actor.Death() == ray.Killed && known != nil && !known.Left: // The next status says whether that was meant.
		default:
			dead[actor.ID] = true
			if counts && !m.Serve.Dead[actor.ID] {
				m.noteActorsEnd(who, actor, known)
			}
			delete(m.Serve.Actors, actor.ID)
		}
	}
	maps.DeleteFunc(m.Serve.Actors, func(id string, a *serveActor) bool { return a.Left && !listed[id] })
	m.Serve.Dead, m.Serve.Restarts = dead, restarts
}

func (m *Monitor) noteActorsEnd(who identity, actor ray.ActorState, known *serveActor) {
	n, noted := m.node(actor.NodeID), false
	switch death := actor.Death(); {
	case death == ray.OutOfMemory || m.KilledForMemory[processKey(n.ID, actor.PID)]:
		noted = m.noteMemoryKill(who, n, actor.PID)
	case n.Dead: // Its node is the finding, if there is one.
	case death == ray.Crashed && m.Host.kernelHasKilled(m.now):
		noted = m.noteMemoryKill(who, n, actor.PID)
	case death == ray.Crashed:
		noted = m.note(incident{Finding: who.finding(result.Crash), PID: actor.PID, Verb: "crashed", Detail: m.growthOf(n, actor.PID)}, n)
	case death == ray.Killed && known != nil && known.Wanted:
		const why = "it failed Serve's health check, or something called ray.kill"
		noted = m.note(incident{Finding: who.finding(result.Crash), PID: actor.PID, Verb: "was replaced", Detail: why, Timeout: true, FollowsHead: true}, n)
	}
	if noted && known != nil {
		m.Serve.Lost = append(m.Serve.Lost[max(len(m.Serve.Lost)-mostInspected/2, 0):], *known)
	}
}
