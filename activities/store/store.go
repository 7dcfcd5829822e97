// Package store has the activity that writes result.json.
package store

import (
	"context"

	"github.com/longhaul-tests/longhaul/internal/host"
	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/internal/wire"
)

// Register adds the activity to a machine's worker: a folder is tied to its machine.
func Register(r host.Registry) {
	host.Register(r, wire.SaveRecord, saveRecord)
}

// saveRecord does nothing if the same or a later revision is stored.
func saveRecord(ctx context.Context, in wire.SaveInput) (wire.None, error) {
	s, err := store.Open(in.Env.Results)
	if err == nil {
		err = store.SaveRecord(ctx, s, in.Record)
	}
	return wire.None{}, err
}
