package machine

import (
	"cmp"
	"context"
	"errors"
	"io/fs"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/timeout"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/spec/bundle"
	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/result"
)

// StoreOf gives the location of a request's store.
func (h Host) StoreOf(req protocol.Request) string {
	return cmp.Or(req.Results, h.Results, h.Home.Results())
}

// WithBlobs lets use read the files that a request has in the store. If that fails, it is the error.
func WithBlobs[Out any](h Host, use func(context.Context, protocol.Request) (Out, error)) func(context.Context, protocol.Request) (Out, error) {
	return func(ctx context.Context, req protocol.Request) (Out, error) {
		download := bundle.Download{Get: func(key string) ([]byte, error) {
			s, err := store.Open(h.StoreOf(req))
			if err != nil {
				return nil, err
			}
			return RetryStoreFor(s.Get, timeout.StoreForPlan)(ctx, key)
		}}
		for _, blob := range req.Blobs() {
			download.Open(blob)
		}
		out, err := use(ctx, req)
		if errors.Is(download.Err, fs.ErrNotExist) {
			return out, verdict.Newf(result.ExitUsage, "the test's files are too large to travel through Temporal, and they are not in the worker's store, %s: "+
				"give --results a store that the worker and the starter both reach, such as s3://bucket/prefix", h.StoreOf(req))
		}
		return out, cmp.Or(download.Err, err)
	}
}
