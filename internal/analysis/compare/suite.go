package compare

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/result"
)

// suiteLabel has the id of the suite that started a run.
const suiteLabel = "suite"

// MemberRecord gives the record of one of a suite's runs. For a run that left none, it gives one with no metrics
// and with the params that the member had in another suite, so that its baseline is found and shows what is missing.
func MemberRecord(ctx context.Context, s store.Store, suite result.Record, m result.Member) (result.Record, error) {
	record, err := store.LoadRecord(ctx, s, m.ID)
	if !errors.Is(err, fs.ErrNotExist) {
		return record, err
	}
	like, _, err := Latest(ctx, s, m.Test, func(r result.Record) bool {
		return r.Size == m.Size && r.ID == protocol.MemberID(r.Labels[suiteLabel], m.Name)
	})
	return result.Record{
		ID: m.ID, Test: m.Test, Size: m.Size, Status: result.Skipped, StartedAt: suite.StartedAt, Params: like.Params, UnderTest: like.UnderTest,
	}, err
}

// StoredSource holds a record or, for a suite that has ended, those of its runs.
func StoredSource(ctx context.Context, s store.Store, record result.Record) (Source, error) {
	if record.Kind != result.KindSuite || record.Status == result.Running || len(record.Runs) == 0 {
		return SourceOf(record), nil
	}
	source := Source{folder: true, suite: true}
	for _, m := range record.Runs {
		member, err := MemberRecord(ctx, s, record, m)
		if err != nil {
			return source, err
		}
		run := sourcedFrom(RunOf(member), member.ID)
		run.member, run.unstable = m.Name, m.Unstable
		source.runs = append(source.runs, run)
	}
	return source, nil
}

// membersLike is runsLike if either side is a suite. A matrix has several runs of one test, which only names or params tell apart.
func (s Source) membersLike(run sourced, now Source) []sourced {
	return slices.DeleteFunc(slices.Clone(s.runs), func(other sourced) bool {
		switch {
		case s.folder && (!passed(other) || !isRegular(other.Record)):
			return true
		case s.suite && now.suite:
			return other.member != run.member
		case run.Test == "" || other.Test == "":
			return other.test() != run.test()
		default:
			return difference(other.Record, run.Record) != ""
		}
	})
}

// Blocking leaves out the metrics of unstable runs.
func Blocking(c result.Comparison, pairs []Pair) result.Comparison {
	c.Metrics = slices.DeleteFunc(slices.Clone(c.Metrics), func(m result.ComparedMetric) bool {
		return slices.ContainsFunc(pairs, func(p Pair) bool { return p.Unstable && strings.HasPrefix(m.Name, p.fullName("")) })
	})
	return c
}

// acceptMember accepts the run of a suite that is like the new one, if there is one.
func (f *Finder) acceptMember(ctx context.Context, pair *Pair, suite result.Record) error {
	for _, m := range suite.Runs {
		if m.Test != pair.New.Test {
			continue
		}
		record, err := MemberRecord(ctx, f.Store, suite, m)
		if err != nil {
			return err
		}
		if measuredAll(record) && difference(record, pair.New.Record) == "" {
			pair.Accepted = append(pair.Accepted, RunOf(record))
			return nil
		}
	}
	f.notef("the accepted suite %s has no run like %s that got through its steps", suite.ID, pair.New.Name)
	return nil
}

// LatestSuite gives the last suite of a name that has ended and that `wanted` takes, if there is one.
func LatestSuite(ctx context.Context, s store.Store, name string, wanted func(result.Record) bool) (result.Record, bool, error) {
	return latest(ctx, s, name, func(r result.Record) bool {
		return r.Kind == result.KindSuite && r.Status != result.Running && wanted(r)
	})
}
