package store

import (
	"context"
	"path"

	"github.com/longhaul-tests/longhaul/internal/base/secret"
)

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
