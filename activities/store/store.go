// Package store has the activities that write result.json and gather a run's faults.
package store

import (
	"context"

	"github.com/longhaul-tests/longhaul/internal/host"
	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/internal/wire"
)

// Register adds the activities to a machine's worker: a folder is tied to its machine.
func Register(r host.Registry) {
	host.Register(r, wire.SaveRecord, saveRecord)
	host.Register(r, wire.CollectFaults, collectFaults)
}

// saveRecord does nothing if the same or a later revision is stored.
func saveRecord(ctx context.Context, in wire.SaveInput) (wire.None, error) {
	s, err := store.Open(in.Env.Results)
	if err == nil {
		err = store.SaveRecord(ctx, s, in.Record)
	}
	return wire.None{}, err
}
