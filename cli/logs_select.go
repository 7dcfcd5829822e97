package cli

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/suggest"
	"github.com/longhaul-tests/longhaul/internal/monitor/raylog"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

func roleNames() (names []string) {
	for _, role := range result.Roles {
		names = append(names, string(role))
	}
	return names
}

// selection is nil if the flags leave out no entry.
func (f logsFlags) selection(record result.Record) (*raylog.Selection, error) {
	if f.since == "" && f.until == "" && f.level == "" && len(f.roles) == 0 {
		return nil, nil
	}
	s := &raylog.Selection{Level: raylog.ParseLevel(f.level)}
	if f.level != "" && s.Level == 0 {
		return nil, usagef("--level: there is no level %s: %s", f.level, suggest.Hint(f.level, raylog.LevelNames))
	}
	for _, role := range f.roles {
		if !slices.Contains(roleNames(), role) {
			return nil, usagef("--role: there is no role %s: %s", role, suggest.Hint(role, roleNames()))
		}
		s.Roles = append(s.Roles, result.Role(role))
	}
	start, end := record.StartedAt.Local(), cmp.Or(record.EndedAt, time.Now())
	if i := slices.IndexFunc(record.Attempts, func(a result.Attempt) bool { return a.Attempt == f.attempt }); i >= 0 {
		start, end = cmp.Or(record.Attempts[i].StartedAt, start).Local(), cmp.Or(record.Attempts[i].EndedAt, end)
	}
	_, s.Zone = start.Zone()
	var err error
	if s.Since, err = logTime("--since", f.since, start, end); err != nil {
		return nil, err
	}
	if s.Until, err = logTime("--until", f.until, start, end); err != nil {
		return nil, err
	}
	if !s.Until.IsZero() && s.Since.After(s.Until) {
		return nil, usagef("--since, %s, is after --until, %s", s.Since.Local().Format(time.DateTime), s.Until.Local().Format(time.DateTime))
	}
	return s, nil
}

// logTime reads a time within or near a run, in the zone of its start. It is zero for no value.
func logTime(flag, value string, start, end time.Time) (time.Time, error) {
	if value == "" {
		return time.Time{}, nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if at, err := time.ParseInLocation(layout, strings.Replace(value, " ", "T", 1), start.Location()); err == nil {
			return at, nil
		}
	}
	for _, layout := range []string{time.TimeOnly, "15:04"} {
		if clock, err := time.Parse(layout, value); err == nil {
			year, month, day := start.Date()
			at := time.Date(year, month, day, clock.Hour(), clock.Minute(), clock.Second(), clock.Nanosecond(), start.Location())
			// Of the first two days, take the one that is nearer to the run. The minute in which it started is within it.
			if next, early := at.AddDate(0, 0, 1), start.Truncate(time.Minute).Sub(at); early > max(next.Sub(end), 0) {
				return next, nil
			}
			return at, nil
		}
	}
	var d step.Duration
	length, fromStart := strings.CutPrefix(value, "+")
	if !fromStart {
		length = strings.TrimSuffix(strings.TrimPrefix(value, "-"), " ago")
	}
	switch {
	case d.UnmarshalText([]byte(length)) != nil || d == step.Forever:
		return time.Time{}, usagef("%s: %q is neither a time nor a duration: write one like 03:12, '2026-01-31 03:12', 10m or +10m", flag, value)
	case fromStart:
		return start.Add(d.Std()), nil
	default:
		return end.Add(-d.Std()), nil
	}
}
