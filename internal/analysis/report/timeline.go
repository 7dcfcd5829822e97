package report

import (
	"time"

	"github.com/longhaul-tests/longhaul/result"
)

// timeline shows the steps of an attempt, or the runs of a group, as bars.
type timeline struct {
	Lanes []lane
	Ticks []tick
}

// lane has no Bar, and maybe a Note, if it did not run in this attempt.
type lane struct {
	Name, Took, Note string
	// Status is empty for the time before and after the steps.
	Status     result.Status
	Bar, Kills string
	// Tone replaces the colour of its Status.
	Tone string
}

// Timeline is nil if nothing has a time.
func (r *run) Timeline() *timeline {
	if r.StartedAt.IsZero() || len(r.Steps)+len(r.Members) == 0 {
		return nil
	}
	end := r.until(r.EndedAt)
	at := func(t time.Time) float64 { return t.Sub(r.StartedAt).Seconds() }
	view := span{0, at(end)}
	t := &timeline{Ticks: view.ticks(7)}
	first, last := end, r.StartedAt
	bar := func(l lane, from, to time.Time) lane {
		l.Took = took(from, r.until(to))
		if !from.IsZero() && r.until(to).After(r.StartedAt) {
			l.Bar = box(view.x(at(from)), view.x(at(r.until(to))), 18, 82)
			if from.Before(first) {
				first = from
			}
			if r.until(to).After(last) {
				last = r.until(to)
			}
		}
		return l
	}

	for _, m := range r.Members {
		l := bar(lane{Name: m.Title(), Status: m.Status, Tone: m.Tone()}, m.StartedAt, m.EndedAt)
		if l.Bar == "" && !m.StartedAt.IsZero() {
			l.Note = "it ran before this began"
		}
		t.Lanes = append(t.Lanes, l)
	}
	for _, s := range r.Steps {
		l := bar(lane{Name: s.ID, Status: s.Status, Note: r.Origin(s)}, s.StartedAt, s.EndedAt)
		var kills []span
		for _, k := range r.Kills {
			if k.Step == s.ID && k.At.After(r.StartedAt) {
				kills = append(kills, span{at(k.At), at(k.At)})
			}
		}
		if len(kills) <= 100 { // More would only paint the bar over.
			l.Kills = boxes(view, kills)
		}
		t.Lanes = append(t.Lanes, l)
	}
	if len(r.Steps) == 0 {
		return t
	}
	began, ended := first, last
	if began.Sub(r.StartedAt) >= time.Second {
		t.Lanes = append([]lane{bar(lane{Name: "preparation"}, r.StartedAt, began)}, t.Lanes...)
	}
	if ended.After(r.StartedAt) && end.Sub(ended) >= time.Second && r.ExitCode != nil {
		t.Lanes = append(t.Lanes, bar(lane{Name: "cleanup"}, ended, end))
	}
	return t
}
