package compare

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/result"
)

const (
	// indexKey holds what never changes about each run, so that a search of a large
	// store reads only the runs of one test. It is a cache, and may be deleted.
	indexKey = ".runs.json"
	// indexAfter is how many runs that the index lacks make it worth writing.
	indexAfter = 50
)

// entry is a run in the index, which has it by the name of its folder.
type entry struct {
	Test      string    `json:"test"`
	StartedAt time.Time `json:"started_at"`
}

// Search shows visit the records of a test, the latest first, until that returns
// false. It gives the folders whose result.json is damaged, private or from a newer longhaul.
func Search(ctx context.Context, s store.Store, test string, visit func(result.Record) bool) (unreadable []string, err error) {
	names, err := s.List(ctx, "")
	if err != nil {
		return nil, err
	}
	var index map[string]entry
	if found, err := store.GetJSON(ctx, s, indexKey, &index); !found || err != nil || index == nil {
		index = map[string]entry{} // The runs are then read one by one.
	}
	r := reader{store: s, records: map[string]result.Record{}}
	unknown := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return index[name].Test != "" })
	if err := r.read(ctx, unknown); err != nil {
		return nil, err
	}
	current := map[string]entry{}
	for _, name := range names {
		if record, ok := r.records[name]; ok {
			current[name] = entry{record.Test, record.StartedAt}
		} else if known, ok := index[name]; ok {
			current[name] = known
		}
	}
	if len(r.records) >= indexAfter {
		// Whoever may only read the store does without.
		_ = s.Update(ctx, indexKey, func([]byte) ([]byte, error) { return json.Marshal(current) })
	}

	names = slices.DeleteFunc(names, func(name string) bool { return current[name].Test != test })
	slices.SortFunc(names, func(a, b string) int {
		return cmp.Or(current[b].StartedAt.Compare(current[a].StartedAt), cmp.Compare(b, a))
	})
	for batch := range slices.Chunk(names, store.AtOnce) {
		if err := r.read(ctx, batch); err != nil {
			return nil, err
		}
		for _, name := range batch {
			if record, ok := r.records[name]; ok && record.Test == test && !visit(record) {
				return r.unreadable, nil
			}
		}
	}
	return r.unreadable, nil
}

// reader reads each record once.
type reader struct {
	store      store.Store
	records    map[string]result.Record
	unreadable []string
}

// read fails only if the store does: one damaged run, or another user's, must not stop every later gate.
func (r *reader) read(ctx context.Context, names []string) error {
	names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return r.records[name].ID != "" })
	for batch := range slices.Chunk(names, store.AtOnce) {
		records, errs := store.ReadRecords(ctx, r.store, batch)
		for i, record := range records {
			switch _, bad := errors.AsType[store.BadRecord](errs[i]); {
			case bad || errors.Is(errs[i], fs.ErrPermission):
				r.unreadable = append(r.unreadable, batch[i])
			case errs[i] != nil:
				return errs[i]
			case record.ID != "":
				record.Faults, record.MissedFaults = nil, nil // A thousand runs may be held at once.
				r.records[batch[i]] = record
			}
		}
	}
	return nil
}
