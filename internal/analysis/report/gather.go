package report

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/result"
)

// Bounds on what a report takes from the store.
const (
	mostEarlier = 5
	mostLogs    = 3
	logLines    = 30
)

// run is an attempt's record, with what the store adds to it. The page's template calls
// its exported fields and methods.
type run struct {
	result.Record
	plan          protocol.Plan
	Kills, byCost []*kill
	Logs          []logTail
	// Missing says what could not be read.
	Missing []string

	// Earlier are the last attempts before this one, the latest first.
	Earlier []*run
	Members []member
	// The rest is set by addPlots.
	Loads         []loadPlots
	Trends        []trend
	ClusterFigure *figure
	monitored     *monitored
}

// member is a run of a suite or a bisect. The verdict of its Run is the one that its group saw.
type member struct {
	result.Member
	Run *run
}

type logTail struct{ Step, Text string }

// LoadAttempt gives the record of one attempt. It fails with fs.ErrNotExist if there is none.
func LoadAttempt(ctx context.Context, s store.Store, runID string, attempt int) (record result.Record, err error) {
	if found, err := store.GetJSON(ctx, s, store.AttemptOf(runID, attempt).Record(), &record); found || err != nil {
		return record, err
	}
	// An open attempt has no record of its own yet.
	if record, err = store.LoadRecord(ctx, s, runID); err == nil && attempt != 0 && record.Attempt != attempt {
		err = fmt.Errorf("the record of attempt %d of %s: %w", attempt, runID, fs.ErrNotExist)
	}
	return record, err
}

func gather(ctx context.Context, s store.Store, record result.Record) *run {
	r := gatherAttempt(ctx, s, record)
	if s == nil {
		r.Missing = append(r.Missing, "The run's store could not be read, so plots and logs are missing.")
	}
	for _, a := range slices.Backward(record.Attempts[max(len(record.Attempts)-mostEarlier, 0):]) {
		known := result.Record{ID: record.ID, Test: record.Test, Kind: record.Kind, Attempt: a.Attempt, StartedAt: a.StartedAt, EndedAt: a.EndedAt}
		known.Status, known.ExitCode, known.Reason = a.Status, &a.ExitCode, a.Reason
		r.Earlier = append(r.Earlier, r.related(ctx, s, known))
	}
	for _, m := range record.Runs {
		known := result.Record{ID: m.ID, Test: m.Test, Team: m.Team, Size: m.Size, Attempt: m.Attempt, StartedAt: m.StartedAt, EndedAt: m.EndedAt}
		known.Status, known.ExitCode, known.Reason = m.Status, m.ExitCode, m.Reason
		child := &run{Record: known}
		// A bisect's runs are meant to fail, and have their own reports.
		if record.Kind != result.KindBisect && m.Status != result.Pending && m.Status != result.Skipped {
			child = r.related(ctx, s, known)
		}
		r.Members = append(r.Members, member{m, child})
	}
	return r
}

// related gives the whole of an attempt of which r has only the verdict.
func (r *run) related(ctx context.Context, s store.Store, known result.Record) *run {
	if s == nil {
		return &run{Record: known}
	}
	record, err := LoadAttempt(ctx, s, known.ID, known.Attempt)
	if err != nil {
		r.miss("The record of "+known.ID, err)
		return &run{Record: known}
	}
	record.Status, record.ExitCode, record.Reason = known.Status, known.ExitCode, known.Reason
	return gatherAttempt(ctx, s, record)
}

// miss notes a failure. What was never stored is none: a run may end before it writes anything.
func (r *run) miss(what string, err error) {
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		r.Missing = append(r.Missing, fmt.Sprintf("%s could not be read: %v", what, err))
	}
}

func gatherAttempt(ctx context.Context, s store.Store, record result.Record) *run {
	r := &run{Record: record}
	faults := record.Faults
	if s != nil {
		var stored protocol.StoredPlan
		_, err := store.GetJSON(ctx, s, store.AttemptOf(r.ID, r.Attempt).Plan(), &stored)
		r.miss("The plan", err)
		r.plan, faults = stored.Plan, r.allFaults(ctx, s)
		r.readLogs(ctx, s)
	}
	r.Kills, r.byCost = r.killsOf(faults)
	return r
}

func hasSegment(s result.Step, attempt int) bool {
	return slices.ContainsFunc(s.Segments, func(segment result.Segment) bool { return segment.Attempt == attempt })
}

// allFaults adds to the record's faults those that it has no room for, and those of the
// steps and segments that earlier attempts measured.
func (r *run) allFaults(ctx context.Context, s store.Store) []result.Fault {
	faults, seen := slices.Clone(r.Faults), map[[2]string]bool{}
	for _, f := range faults {
		seen[[2]string{f.Step, f.UID}] = true
	}
	for attempt := 1; attempt <= r.Attempt; attempt++ {
		measured := map[string]bool{}
		for _, step := range r.Steps {
			if max(step.Attempt, 1) == attempt || hasSegment(step, attempt) {
				measured[step.ID] = true
			}
		}
		if len(measured) == 0 {
			continue
		}
		var stored protocol.Faults
		_, err := store.GetJSON(ctx, s, store.AttemptOf(r.ID, attempt).Faults(), &stored)
		r.miss("The list of all kills", err)
		for _, f := range stored.Faults {
			if measured[f.Step] && !seen[[2]string{f.Step, f.UID}] {
				faults = append(faults, f)
			}
		}
	}
	return faults
}

// readLogs takes the end of each failed step's log or, if the run failed outside its steps
// and gates, of the cluster's.
func (r *run) readLogs(ctx context.Context, s store.Store) {
	read := func(step string, chunks store.Chunks) {
		text, err := tail(ctx, s, chunks)
		r.miss("A log", err)
		if text != "" && len(r.Logs) < mostLogs {
			r.Logs = append(r.Logs, logTail{step, text})
		}
	}
	for _, step := range r.Steps {
		if wentWrong(step.Status) || step.Status == result.Cancelled && r.Status == result.Timeout {
			read(step.ID, store.AttemptOf(r.ID, step.Attempt).StepLog(step.ID))
		}
	}
	if wentWrong(r.Status) && !r.failedByGates() && !slices.ContainsFunc(r.Steps, func(s result.Step) bool { return wentWrong(s.Status) }) {
		read("", store.AttemptOf(r.ID, r.Attempt).ClusterLog())
	}
}

func wentWrong(s result.Status) bool {
	return s == result.Failed || s == result.Timeout || s == result.InfraError || s == result.Error
}

// tail reads two chunks, since the last one may have only a line.
func tail(ctx context.Context, s store.Store, chunks store.Chunks) (string, error) {
	names, err := s.List(ctx, path.Dir(chunks.Key(1)))
	var content []byte
	for n := max(len(names)-1, 1); n <= len(names) && err == nil; n++ {
		var chunk []byte
		chunk, err = s.Get(ctx, chunks.Key(n))
		content = append(content, chunk...)
	}
	lines := bytes.Split(bytes.TrimRight(content[max(len(content)-longestText, 0):], "\r\n"), []byte("\n"))
	return strings.ToValidUTF8(string(bytes.Join(lines[max(len(lines)-logLines, 0):], []byte("\n"))), "\uFFFD"), err
}
