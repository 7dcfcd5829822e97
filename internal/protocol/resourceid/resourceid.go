// Package resourceid lets a run's id be any text. Temporal's SDK copies a workflow's
// id into a routing header, in which gRPC refuses all but printable ASCII.
package resourceid

import (
	"context"
	"net/url"
	"slices"
	"strings"

	"go.temporal.io/sdk/client"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
)

const header = "temporal-resource-id"

// Escape has a client percent-encode such a header. The id in the request stays as it is.
func Escape(options *client.Options) {
	dial := &options.ConnectionOptions.DialOptions
	*dial = append(slices.Clip(*dial), grpc.WithChainUnaryInterceptor(escape))
}

// escape runs after the SDK's own interceptors, which add the header.
func escape(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	sent, _ := metadata.FromOutgoingContext(ctx)
	if ids := sent.Get(header); len(ids) == 1 && strings.ContainsFunc(ids[0], func(c rune) bool { return c < ' ' || c > '~' }) {
		sent.Set(header, url.PathEscape(ids[0]))
		ctx = metadata.NewOutgoingContext(ctx, sent)
	}
	return invoke(ctx, method, request, reply, conn, options...)
}
