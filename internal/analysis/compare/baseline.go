package compare

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/result"
)

// DefaultLast is how many runs are the baseline unless the user says otherwise.
const DefaultLast = 10

// Finder completes pairs from a store, and notes what a reader must know of them.
type Finder struct {
	Store store.Store
	Notes []string
}

func (f *Finder) notef(format string, args ...any) {
	f.Notes = append(f.Notes, fmt.Sprintf(format, args...))
}

// Last makes the baseline the latest n passing runs that are like the new one and
// began before it. Only if there are none does it take later ones.
func (f *Finder) Last(ctx context.Context, pair *Pair, n int) error {
	var earlier, later []Run
	var nearMiss string
	unreadable, err := Search(ctx, f.Store, pair.New.Test, func(r result.Record) bool {
		switch differs := difference(r, pair.New.Record); {
		case !isRegular(r) || r.Status != result.Passed || r.ID == pair.New.ID:
		case differs != "":
			if nearMiss == "" {
				nearMiss = fmt.Sprintf(" (the latest, %s, %s)", r.ID, differs)
			}
		case pair.New.StartedAt.IsZero() || !r.StartedAt.After(pair.New.StartedAt):
			earlier = append(earlier, RunOf(r))
		case len(later) < n:
			later = append(later, RunOf(r))
		}
		return len(earlier) < n
	})
	if len(unreadable) > 0 {
		f.notef("these stored runs cannot be read, and are left out: %s", strings.Join(unreadable, ", "))
	}
	pair.Baseline, pair.Last = earlier, n
	switch {
	case len(earlier) > 0:
		pair.LeadsUp = true
	case len(later) > 0:
		pair.Baseline = later
		f.notef("no earlier run passed, so the baseline is of later ones")
	default:
		f.notef("no other run of %s with this size and these params has passed%s", pair.New.Test, nearMiss)
	}
	slices.Reverse(pair.Baseline)
	return err
}

// Accepted loads the runs that the settings accept. One that cannot be used accepts
// nothing, which errs on the strict side.
func (f *Finder) Accepted(ctx context.Context, pair *Pair, accepts []protocol.Accept) error {
	for _, accept := range accepts {
		record, err := store.LoadRecord(ctx, f.Store, accept.Run)
		switch differs := difference(record, pair.New.Record); {
		case errors.Is(err, fs.ErrNotExist):
			f.notef("the accepted run %s is not in the store", accept.Run)
		case err != nil:
			return err
		case record.Kind == result.KindSuite:
			if err := f.acceptMember(ctx, pair, record); err != nil {
				return err
			}
		case !measuredAll(record):
			f.notef("the accepted run %s is not used, since it did not get through its steps", accept.Run)
		case differs != "":
			f.notef("the accepted run %s is not used, since it %s", accept.Run, differs)
		default:
			pair.Accepted = append(pair.Accepted, RunOf(record))
		}
	}
	return nil
}

// measuredAll says whether a run of a test got as far as its gates.
func measuredAll(r result.Record) bool {
	return r.Kind == "" && r.ExitCode != nil && (*r.ExitCode == result.ExitPassed || *r.ExitCode == result.ExitGateFailed)
}

// pinned makes the baseline the runs with these ids, and gives a reason if it cannot.
// Those of another size are left out, so that one list can serve all sizes.
func (f *Finder) pinned(ctx context.Context, pair *Pair, ids []string) (reason string, err error) {
	for _, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
		record, err := store.LoadRecord(ctx, f.Store, id)
		switch differs := difference(record, pair.New.Record); {
		case errors.Is(err, fs.ErrNotExist):
			return fmt.Sprintf("the pinned run %s is not in the store", id), nil
		case err != nil:
			return "", err
		case !measuredAll(record):
			return fmt.Sprintf("the pinned run %s is no test that got through its steps", id), nil
		case record.Size != pair.New.Size:
			continue
		case differs != "":
			f.notef("the pinned run %s %s", id, differs)
		}
		pair.Baseline = append(pair.Baseline, RunOf(record))
	}
	if len(pair.Baseline) == 0 {
		return fmt.Sprintf("no pinned run has the size %q", pair.New.Size), nil
	}
	slices.SortStableFunc(pair.Baseline, func(a, b Run) int { return a.StartedAt.Compare(b.StartedAt) })
	return "", nil
}
