package raylog

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/text"
	"github.com/longhaul-tests/longhaul/result"
)

// Findings gives a minor finding for each group that has an error between two times, either of which may be zero.
// The user's code in replicas comes first, and then the earliest. More chunks may be added afterwards.
func (e *Errors) Findings(since, until time.Time) []result.Finding {
	groups := slices.DeleteFunc(e.groups(), func(g *group) bool {
		return !g.First.IsZero() && (g.Last.Before(since) || !until.IsZero() && g.First.After(until))
	})
	later := func(g *group) int {
		if g.Cause.User && g.Owner.Role == result.Replica {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(groups, func(a, b *group) int { return cmp.Or(later(a)-later(b), a.First.Compare(b.First)) })
	var findings []result.Finding
	for _, g := range groups {
		findings = append(findings, result.Finding{
			Kind: result.Exception, Minor: true, Role: g.Owner.Role, Name: g.Cause.Type,
			At: g.First, Count: g.count(), Reason: g.reason(), Traceback: tail(g.Text, 4<<10),
		})
	}
	return findings
}

// Traceback is one of a group of Python's exceptions.
type Traceback struct {
	File  string `json:"file"`
	Count int    `json:"count"`
	Text  string `json:"text"`
}

// Tracebacks gives one for each group of exceptions, the rarest first.
func (e *Errors) Tracebacks() []Traceback {
	all := []Traceback{}
	for _, g := range e.groups() {
		if g.Cause.Type != "" {
			all = append(all, Traceback{File: g.File, Count: g.count(), Text: g.Text})
		}
	}
	slices.SortStableFunc(all, func(a, b Traceback) int { return a.Count - b.Count })
	return all
}

// groups counts the open entries too. It does so in a copy, since a later chunk may add to them.
func (e *Errors) groups() []*group {
	var ended Errors
	saved, _ := json.Marshal(e) // It holds only text, numbers and times that JSON has.
	_ = json.Unmarshal(saved, &ended)
	for _, source := range slices.Sorted(maps.Keys(ended.Positions)) {
		ended.Add(source, "\n")
	}
	for _, key := range ended.streamsByAge() {
		ended.finish(ended.Streams[key])
	}
	return ended.Groups
}

func (g *group) count() int { return slices.Max(slices.Collect(maps.Values(g.Copies))) }

func (g *group) reason() string {
	reason := g.Owner.subject(g.File) + " logged an error"
	if g.Cause.Type != "" {
		reason = g.Owner.subject(g.File) + " raised " + g.Cause.Type
	}
	if g.Cause.Message != "" {
		reason += ": " + text.Clip(g.Cause.Message, 200)
	}
	if g.Cause.Place != "" {
		reason += ", at " + g.Cause.Place
	}
	switch count := g.count(); {
	case count > 1 && g.Key == overflowKey:
		reason += fmt.Sprintf(", and %d errors of other kinds followed", count-1)
	case count > 1:
		reason += fmt.Sprintf(", %d times", count)
	}
	return text.OneLine(text.Printable(reason))
}
