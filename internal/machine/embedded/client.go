package embedded

import (
	"context"
	"net"
	"sync"
	"time"

	namespacepb "go.temporal.io/api/namespace/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/temporal"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/resourceid"
	"github.com/longhaul-tests/longhaul/internal/protocol/timeout"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
)

const retention = 30 * 24 * time.Hour

// Dial gives a client, and the function that closes it. Until then the server is
// kept running, and brought back if it dies.
func (e *Installation) Dial(ctx context.Context, logger log.Logger) (client.Client, func(), error) {
	if err := e.ensureServer(ctx); err != nil {
		return nil, nil, err
	}
	options := client.Options{
		HostPort:      "passthrough:///" + loopback,
		Logger:        logger,
		DataConverter: e.Converter,
		FailureConverter: temporal.NewDefaultFailureConverter(temporal.DefaultFailureConverterOptions{
			DataConverter: converter.NewCodecDataConverter(converter.GetDefaultDataConverter(), e.Codec),
		}),
		PayloadLimits: client.PayloadLimitOptions{MemoSizeWarning: protocol.MaxMemo},
		ConnectionOptions: client.ConnectionOptions{DialOptions: []grpc.DialOption{
			grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return e.connect(ctx) }),
			grpc.WithConnectParams(grpc.ConnectParams{
				Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.5, MaxDelay: 500 * time.Millisecond},
				MinConnectTimeout: 10 * time.Second,
			}),
		}},
	}
	resourceid.Escape(&options)
	c, err := client.NewLazyClient(options)
	if err != nil {
		return nil, nil, err
	}
	keeping, stop := context.WithCancel(context.WithoutCancel(ctx))
	var renewing sync.WaitGroup
	renewing.Go(func() {
		for poll.Sleep(keeping, 500*time.Millisecond) {
			if err := e.ensureServer(keeping); err != nil && keeping.Err() == nil {
				logger.Error("The embedded Temporal server could not be brought back.", "error", err)
				poll.Sleep(keeping, 3*time.Second)
			}
		}
	})
	shut := func() {
		stop()
		renewing.Wait()
		c.Close()
	}
	if err := prepareNamespace(ctx, c); err != nil {
		shut()
		return nil, nil, verdict.Newf(result.ExitTemporal, "the embedded Temporal server does not answer: %v (see %s)", err, e.server().Output())
	}
	if err := e.keepDatabase(); err != nil {
		shut()
		return nil, nil, err
	}
	return c, shut, nil
}

// prepareNamespace waits until the server works, and raises its retention of a day.
func prepareNamespace(ctx context.Context, c client.Client) error {
	policy := poll.Policy{Every: 50 * time.Millisecond, Tolerate: poll.Forever, Within: timeout.EmbeddedStart}
	return policy.Retry(ctx, func(ctx context.Context) error {
		request := &workflowservice.DescribeNamespaceRequest{Namespace: client.DefaultNamespace}
		described, err := c.WorkflowService().DescribeNamespace(ctx, request)
		if err == nil && described.GetConfig().GetWorkflowExecutionRetentionTtl().AsDuration() < retention {
			_, err = c.WorkflowService().UpdateNamespace(ctx, &workflowservice.UpdateNamespaceRequest{
				Namespace: client.DefaultNamespace,
				Config:    &namespacepb.NamespaceConfig{WorkflowExecutionRetentionTtl: durationpb.New(retention)},
			})
		}
		return err
	})
}
