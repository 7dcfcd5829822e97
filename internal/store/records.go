package store

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/longhaul-tests/longhaul/internal/base/text"
	"github.com/longhaul-tests/longhaul/result"
)

// SaveRecord writes result.json, unless that holds a later revision or attempt. A
// record with a verdict is first saved as its attempt's own.
func SaveRecord(ctx context.Context, s Store, record result.Record) error {
	if record.ExitCode != nil {
		if err := SaveAttempt(ctx, s, record); err != nil {
			return err
		}
	}
	return saveAt(ctx, s, RecordKey(record.ID), record)
}

// SaveAttempt saves the record of an attempt that is not the run's last word.
func SaveAttempt(ctx context.Context, s Store, record result.Record) error {
	return saveAt(ctx, s, AttemptOf(record.ID, record.Attempt).Record(), record)
}

func saveAt(ctx context.Context, s Store, key string, record result.Record) error {
	return s.Update(ctx, key, func(old []byte) ([]byte, error) {
		var stored result.Record
		if decode(key, old, &stored) == nil &&
			(stored.Attempt > record.Attempt || stored.Attempt == record.Attempt && stored.Revision >= record.Revision) {
			return nil, nil
		}
		return Encode(record)
	})
}

// Encode gives JSON for people to read: indented, with < and > as they are.
func Encode(value any) ([]byte, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	err := encoder.Encode(value)
	return out.Bytes(), err
}

// PutJSON is Put for a value.
func PutJSON(ctx context.Context, s Store, key string, value any) error {
	content, err := Encode(value)
	if err != nil {
		return err
	}
	return Put(ctx, s, key, content)
}

// GetJSON says whether a key has an object, and decodes it if so.
func GetJSON(ctx context.Context, s Store, key string, into any) (bool, error) {
	content, err := s.Get(ctx, key)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	err = decode(key, content, into)
	return err == nil, err
}

// EachLine visits the lines of an object that are the JSON of a T, and skips the others.
func EachLine[T any](ctx context.Context, s Store, key string, visit func(T)) error {
	content, err := s.Get(ctx, key)
	for line := range bytes.Lines(content) {
		var value T
		if json.Unmarshal(line, &value) == nil {
			visit(value)
		}
	}
	return err
}

func decode(key string, content []byte, into any) error {
	if err := json.Unmarshal(content, into); err != nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			key = fmt.Sprintf("%s:%d", key, text.LineAt(content, int(syntax.Offset)))
		}
		return &Error{fmt.Errorf("%s: %w", key, err)}
	}
	return nil
}

// LoadRecord fails with fs.ErrNotExist if the store has no such run.
func LoadRecord(ctx context.Context, s Store, runID string) (result.Record, error) {
	record, err := readRecord(ctx, s, RecordKey(runID))
	if err == nil && record.ID != runID {
		return record, fmt.Errorf("%s holds the run %q, not %q", RecordKey(runID), record.ID, runID)
	}
	return record, err
}

// Records gives every run that can be read, and an error for those that cannot.
func Records(ctx context.Context, s Store) ([]result.Record, error) {
	folders, err := s.List(ctx, "")
	records, errs := ReadRecords(ctx, s, folders)
	return slices.DeleteFunc(records, func(r result.Record) bool { return r.ID == "" }), errors.Join(append(errs, err)...)
}

// ReadRecords gives a record or an error for each folder, and neither for one with no result.json.
func ReadRecords(ctx context.Context, s Store, folders []string) ([]result.Record, []error) {
	records, errs := make([]result.Record, len(folders)), make([]error, len(folders))
	var group errgroup.Group
	group.SetLimit(AtOnce)
	for i, folder := range folders {
		group.Go(func() error {
			if record, err := readRecord(ctx, s, folder+"/result.json"); err == nil {
				records[i] = record
			} else if !errors.Is(err, fs.ErrNotExist) {
				errs[i] = err
			}
			return nil
		})
	}
	_ = group.Wait() // Each error is in errs.
	return records, errs
}

// BadRecord is a result.json that the store gave, but that is damaged or from a newer longhaul.
type BadRecord struct{ error }

func (b BadRecord) Unwrap() error { return b.error }

func readRecord(ctx context.Context, s Store, key string) (result.Record, error) {
	var record result.Record
	content, err := s.Get(ctx, key)
	if err != nil {
		return record, err
	}
	err = decode(key, content, &record)
	switch {
	case err != nil:
		return record, BadRecord{err}
	case record.Schema > result.Schema:
		return record, BadRecord{&Error{fmt.Errorf("%s has the schema %d: read it with a newer longhaul", key, record.Schema)}}
	case record.Schema < 1 || record.ID == "" || record.Status != result.Running && record.ExitCode == nil:
		return record, BadRecord{&Error{fmt.Errorf("%s is not a result of longhaul's", key)}}
	}
	return record, nil
}
