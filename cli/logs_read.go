package cli

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/longhaul-tests/longhaul/internal/base/suggest"
	"github.com/longhaul-tests/longhaul/internal/monitor/raylog"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/starter"
)

// logReader has the logs that the flags choose, of one run or of each run of a suite or a bisect.
type logReader struct {
	backend   *backend
	flags     logsFlags
	selection *raylog.Selection
	runs      []*runLogs
}

type runLogs struct {
	// member is the run's id if it is one of several.
	member  string
	status  starter.Status
	sources []*logSource
}

// logSource is one log, and how many of its chunks have been read.
type logSource struct {
	name   string
	chunks store.Chunks
	read   int
	// filter is nil if every byte is wanted.
	filter *raylog.Filter
}

// update takes a newer status, in which runs or attempts may have begun.
func (r *logReader) update(ctx context.Context, status starter.Status) error {
	record := status.Record
	switch {
	case record.Kind != "" && r.flags.attempt != 0:
		return usagef("%s is a %s: --attempt needs the id of one of its runs", record.ID, record.Kind)
	case r.flags.attempt < 0 || r.flags.attempt > record.Attempt:
		return usagef("--attempt must be from 1 to %d", record.Attempt)
	case record.Kind == "":
		r.track("", status)
	}
	for _, m := range record.Runs {
		settled := slices.ContainsFunc(r.runs, func(run *runLogs) bool {
			return run.member == m.ID && !run.status.Open && m.Status != result.Running && run.status.Record.Attempt >= m.Attempt
		})
		if settled || m.Status == result.Pending {
			continue
		}
		if found, err := r.backend.find(ctx, m.ID); err == nil {
			r.track(m.ID, found)
		} else if !errors.Is(err, starter.ErrNotFound) { // A run that was skipped has no record.
			return err
		}
	}
	if record.Kind != "" && status.Open {
		return nil // A later run may have the step.
	}
	return r.checkStep(cmp.Or(record.Kind, "run"))
}

func (r *logReader) checkStep(kind result.Kind) error {
	var ids []string
	for _, run := range r.runs {
		for _, s := range run.status.Record.Steps {
			if !slices.Contains(ids, s.ID) {
				ids = append(ids, s.ID)
			}
		}
	}
	if r.flags.step != "" && !slices.Contains(ids, r.flags.step) {
		return usagef("the %s has no step %s: %s", kind, r.flags.step, suggest.Hint(r.flags.step, ids))
	}
	return nil
}

// track keeps what has been read of a log, and starts on those of a new attempt.
func (r *logReader) track(member string, status starter.Status) {
	i := slices.IndexFunc(r.runs, func(run *runLogs) bool { return run.member == member })
	if i < 0 {
		i, r.runs = len(r.runs), append(r.runs, &runLogs{member: member})
	}
	run, record, flags := r.runs[i], status.Record, r.flags
	known := run.sources
	run.status, run.sources = status, nil
	add := func(name string, chunks store.Chunks) {
		source := &logSource{name: name, chunks: chunks}
		if j := slices.IndexFunc(known, func(s *logSource) bool { return s.chunks == chunks }); j >= 0 {
			source = known[j]
		} else if r.selection != nil {
			source.filter = &raylog.Filter{Selection: *r.selection}
		}
		run.sources = append(run.sources, source)
	}
	if flags.cluster || flags.step == "" {
		add("cluster", store.AttemptOf(record.ID, cmp.Or(flags.attempt, record.Attempt)).ClusterLog())
	}
	for _, s := range record.Steps {
		if s.ID == flags.step || flags.step == "" && !flags.cluster {
			add(s.ID, store.AttemptOf(record.ID, cmp.Or(flags.attempt, s.Attempt)).StepLog(s.ID))
		}
	}
}

func (r *logReader) severalSources() bool { return len(r.runs) != 1 || len(r.runs[0].sources) > 1 }

// read passes on what it has not read before. The last read includes a line that has not ended.
func (run *runLogs) read(ctx context.Context, b *backend, last bool, use func(member, source, chunk string) error) error {
	s, err := b.storeOf(ctx, run.status)
	if err != nil {
		return err
	}
	for _, source := range run.sources {
		for more := true; more; {
			var chunk string
			if chunk, more, err = source.next(ctx, s, last); err == nil && chunk != "" {
				err = use(run.member, source.name, chunk)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (source *logSource) next(ctx context.Context, s store.Store, last bool) (selected string, more bool, err error) {
	chunk, err := s.Get(ctx, source.chunks.Key(source.read+1))
	switch ended := errors.Is(err, fs.ErrNotExist); {
	case ended && last && source.filter != nil:
		return source.filter.Flush(), false, nil
	case ended:
		return "", false, nil
	case err != nil:
		return "", false, err
	}
	source.read++
	if source.filter != nil {
		return source.filter.Apply(string(chunk)), true, nil
	}
	return string(chunk), true, nil
}

// storeOf gives the store that a run writes to, unless --results names another.
func (b *backend) storeOf(ctx context.Context, status starter.Status) (store.Store, error) {
	location := b.results
	if !b.chosen && status.Results != "" {
		location = status.Results
	}
	s, err := store.Open(location)
	if err != nil || status.Record.Environment["host"] == "" {
		return s, err // The run has not reached its machine, so it has no logs anywhere.
	}
	if _, err := s.Get(ctx, store.AttemptOf(status.Record.ID, status.Record.Attempt).Plan()); errors.Is(err, fs.ErrNotExist) {
		return nil, verdict.Newf(result.ExitStore,
			"%s does not hold the run. It wrote to %s on %s: point --results at a copy or a mount of that",
			location, status.Results, status.Record.Environment["host"])
	}
	return s, nil
}
