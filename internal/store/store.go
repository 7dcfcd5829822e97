// Package store keeps the results of runs, and knows their layout.
package store

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/base/secret"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
)

// AtOnce is how many requests one call may have under way.
const AtOnce = 16

// Store holds objects under keys that are separated by slashes. Each write is atomic.
type Store interface {
	// Get fails with fs.ErrNotExist for a missing key.
	Get(ctx context.Context, key string) ([]byte, error)
	// Create fails with fs.ErrExist if the key has an object, and leaves that as it is.
	Create(ctx context.Context, key string, content []byte) error
	// Update replaces an object by what change makes of it, with no other update
	// in between. Change gets nil for a missing object, and returns nil to keep it.
	// It may be called again, even on its own outcome, and must then be harmless.
	Update(ctx context.Context, key string, change func(old []byte) ([]byte, error)) error
	// List gives the names directly under a prefix, sorted.
	List(ctx context.Context, prefix string) ([]string, error)
}

// Open gives the store at a location, without touching it. It is [Masked].
func Open(location string) (Store, error) {
	s, err := parse(location)
	if err != nil {
		return nil, err
	}
	return Masked(s), nil
}

// backend is a Store that a location names.
type backend interface {
	Store
	check(context.Context) error
}

func parse(location string) (backend, error) {
	if strings.HasPrefix(location, s3Scheme) {
		return parseBucket(location)
	}
	if scheme, _, found := strings.Cut(location, "://"); found {
		return nil, verdict.Newf(result.ExitUsage, "results cannot go to %s://: give a folder or s3://BUCKET/PREFIX", scheme)
	}
	if location == "" {
		return nil, errors.New("the run names no store")
	}
	return folder(location), nil
}

// IsURL tells a location like s3://bucket from a folder.
func IsURL(location string) bool { return strings.Contains(location, "://") }

// Check says whether a run could save its results at a location.
func Check(ctx context.Context, location string) error {
	s, err := parse(location)
	if err != nil {
		return err
	}
	return s.check(ctx)
}

// Error is a failure of the store itself, as opposed to a missing or taken key.
type Error struct{ Err error }

func (e *Error) Error() string { return "the results store failed: " + e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// Put is Create for content that is the same whoever writes it.
func Put(ctx context.Context, s Store, key string, content []byte) error {
	if err := s.Create(ctx, key, content); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// Masked gives a store that takes the known secrets out of the JSON and the logs that are
// written to it. Reports are made of those. The request stays as it was given.
func Masked(s Store) Store { return masked{s} }

type masked struct{ Store }

func (m masked) Create(ctx context.Context, key string, content []byte) error {
	return m.Store.Create(ctx, key, mask(key, content))
}

func (m masked) Update(ctx context.Context, key string, change func(old []byte) ([]byte, error)) error {
	return m.Store.Update(ctx, key, func(old []byte) ([]byte, error) {
		content, err := change(old)
		return mask(key, content), err
	})
}

// mask leaves the chunks of a log, which only their shipper sees in one piece.
func mask(key string, content []byte) []byte {
	switch name, extension := path.Base(key), path.Ext(key); {
	case content == nil || name == "request.json":
		return content
	case extension == ".json" || extension == ".jsonl":
		return secret.MaskJSON(content)
	case extension == ".log" && !numbered(name):
		return []byte(secret.Mask(string(content)))
	default:
		return content
	}
}
