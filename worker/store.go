package worker

import (
	"context"

	"github.com/longhaul-tests/longhaul/internal/store"
)

// Store is a results store, as far as a starter.Starter needs one to ship large files.
type Store interface {
	Create(ctx context.Context, key string, content []byte) error
	List(ctx context.Context, prefix string) ([]string, error)
}

// OpenStore takes a folder or s3://BUCKET/PREFIX, and does not touch it.
func OpenStore(location string) (Store, error) { return store.Open(location) }
