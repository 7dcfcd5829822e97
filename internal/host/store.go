package host

import (
	"context"

	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/step"
)

// Store gives the store as the activities of an open attempt use it.
func (h Host) Store(env step.Env) (store.Store, error) { return store.Open(env.Results) }

// Flush sends on what waits for the store. Nil means that all of it is there.
func (h Host) Flush(context.Context, step.Env) error { return nil }

// Release follows an attempt's last save.
func (h Host) Release(step.Env) error { return nil }

// FlushAbandoned sends on what attempts that are not open have left waiting.
func (h Host) FlushAbandoned(ctx context.Context, open func(runID string, attempt int) bool) error {
	return nil
}
