package monitor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/longhaul-tests/longhaul/internal/ray"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

const (
	// briefSpell is too short for a finding, like one request that failed.
	briefSpell = 10 * time.Second
	mostSpells = 10
	// mostProbedNodes bounds the last look's call to every raylet.
	mostProbedNodes = 100
)

// ailment is something that is wrong at one look.
type ailment struct {
	Role   result.Role `json:"role,omitempty"`
	Name   string      `json:"name,omitempty"`
	Node   string      `json:"node,omitempty"`
	What   string      `json:"what"`
	Detail string      `json:"detail,omitempty"`
	// Silent says that the head has not answered.
	Silent bool `json:"silent,omitempty"`
}

// look is what one round has learnt of the cluster's health.
type look struct {
	ailments map[string]ailment
	// blind says why the cluster could not be asked, and partial why some of it could not.
	blind, partial error
}

func (l *look) ail(a ailment) { l.ailments[string(a.Role)+"/"+a.Name+"/"+a.Node] = a }

// spell is the times for which one ailment has lasted.
type spell struct {
	ailment
	First time.Time `json:"first"`
	// Since is zero while it is over.
	Since time.Time `json:"since,omitzero"`
	// Lasted leaves out what the run's faults explain.
	Lasted  time.Duration `json:"lasted"`
	Count   int           `json:"count"`
	Starved bool          `json:"starved,omitempty"`
}

type health struct {
	Spells     map[string]*spell `json:"spells"`
	Unhealthy  time.Duration     `json:"unhealthy"`
	Unmeasured time.Duration     `json:"unmeasured"`
	// Blind says why the latest look saw nothing, or not all.
	Blind string `json:"blind,omitempty"`
	// WantedNodes is how many were alive before an unplanned death.
	WantedNodes int `json:"wanted_nodes"`
}

// wayIsDown tells a failure that says nothing of Ray from a dashboard that is silent or gone.
func (m *Monitor) wayIsDown(err error) bool {
	refusal, answered := errors.AsType[*ray.StatusError](err)
	failure, inNetwork := errors.AsType[*net.OpError](err)
	switch {
	case m.config.local():
		return false
	case !answered && m.config.shared():
		return !errors.Is(err, context.DeadlineExceeded) || inNetwork && failure.Op == "dial"
	case !answered:
		return !errors.Is(err, context.DeadlineExceeded) // That is the run's own gateway.
	case m.config.shared():
		return refusal.Status != http.StatusInternalServerError // Others come from a proxy or a login.
	default:
		return ray.LostKubernetes(err)
	}
}

// diagnoseSilence asks for what the dashboard knows by itself, to tell it from the GCS.
func (m *Monitor) diagnoseSilence(ctx context.Context, l *look, err error) {
	if !m.wayIsDown(err) {
		brief, cancel := context.WithTimeout(ctx, m.callTimeout/2)
		defer cancel()
		if _, _, err = m.ray.Version(brief); err == nil {
			l.ail(ailment{Role: result.GCS, What: "the GCS did not answer", Silent: true})
			return
		}
	}
	if m.wayIsDown(err) {
		l.blind = err
		return
	}
	l.ail(ailment{Role: result.Dashboard, What: "the dashboard did not answer", Silent: true})
}

// examine adds what only the last look asks.
func (m *Monitor) examine(ctx context.Context, l *look) {
	live := m.liveNodes()
	if live < m.Health.WantedNodes {
		l.ail(ailment{Name: result.Nodes, What: fmt.Sprintf("only %d of %d nodes were alive", live, m.Health.WantedNodes)})
	}
	if m.config.shared() || live > mostProbedNodes || len(l.ailments) > 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, m.callTimeout)
	defer cancel()
	if !m.ray.RayletsAnswer(ctx, int(m.callTimeout.Seconds()/2)) {
		l.ail(ailment{Role: result.Raylet, What: "a raylet or one of its workers did not answer"})
	}
}

// takeLook charges the time since the round before to what this one has found.
func (m *Monitor) takeLook(l look) {
	h := &m.Health
	if h.Spells == nil {
		h.Spells = map[string]*spell{}
	}
	// Beyond its pause, the monitor itself was away.
	away := max(m.now.Sub(m.At)-2*m.config.Every.Std(), 0)
	elapsed := time.Since(m.At) - away
	h.Unmeasured, h.Blind = h.Unmeasured+away, ""
	if err := cmp.Or(l.blind, l.partial); err != nil {
		h.Unmeasured, h.Blind = h.Unmeasured+elapsed, ray.Gist(err.Error())
	}
	if l.blind != nil {
		return
	}
	unhealthy := false
	for key, a := range l.ailments {
		s := entry(h.Spells, key)
		s.ailment = a
		if s.Since.IsZero() {
			s.Since, s.Starved = m.now, false
			s.Count++
		}
		s.Starved = s.Starved || m.Host.starved(m.now) && m.now.Sub(s.Since) < starvedFor
		if !m.plannedAilment(a) {
			s.First, s.Lasted, unhealthy = cmp.Or(s.First, m.now), s.Lasted+elapsed, true
		}
	}
	if unhealthy {
		h.Unhealthy += elapsed
	}
	for key, s := range h.Spells {
		if _, lasts := l.ailments[key]; !lasts {
			s.Since = time.Time{}
			if s.Lasted < briefSpell || len(h.Spells) > mostSpells {
				delete(h.Spells, key)
			}
		}
	}
}

// sickSince gives the start of the oldest ailment that lasts, or zero.
func (h *health) sickSince() (since time.Time) {
	for _, s := range h.Spells {
		if !s.Since.IsZero() && (since.IsZero() || s.Since.Before(since)) {
			since = s.Since
		}
	}
	return since
}

// findings are minor, but for those that last to the end of a run which could have passed.
func (h *health) findings(ended bool, starvation string) (all []result.Finding) {
	for _, key := range slices.Sorted(maps.Keys(h.Spells)) {
		s := h.Spells[key]
		f := result.Finding{Kind: result.Unhealthy, Role: s.Role, Name: s.Name, Node: s.Node, Count: s.Count, Infra: s.Starved}
		switch f.At = cmp.Or(s.First, s.Since).UTC().Round(time.Second); {
		case ended && !s.Since.IsZero():
			f.Reason = fmt.Sprintf("%s from %s to the end", s.What, clock(s.Since))
		case s.Lasted >= briefSpell:
			f.Minor, f.Reason = true, fmt.Sprintf("%s for %s, first at %s", s.What, step.Duration(s.Lasted.Round(time.Second)), clock(f.At))
		default:
			continue
		}
		if s.Detail != "" {
			f.Reason += "; " + s.Detail
		}
		if s.Starved {
			f.Reason += "; " + starvation
		}
		all = append(all, f)
	}
	return all[:min(len(all), mostSpells)]
}
