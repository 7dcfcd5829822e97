package resourceid

import (
	"context"
	"net"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
)

type recorder struct {
	workflowservice.UnimplementedWorkflowServiceServer
	got chan []string
}

func (r recorder) SignalWorkflowExecution(ctx context.Context, request *workflowservice.SignalWorkflowExecutionRequest) (*workflowservice.SignalWorkflowExecutionResponse, error) {
	r.got <- append(metadata.ValueFromIncomingContext(ctx, header), request.GetWorkflowExecution().GetWorkflowId())
	return &workflowservice.SignalWorkflowExecutionResponse{}, nil
}

func TestAnyIDReachesTheServer(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	server, service := grpc.NewServer(), recorder{got: make(chan []string, 1)}
	workflowservice.RegisterWorkflowServiceServer(server, service)
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()

	options := client.Options{HostPort: listener.Addr().String()}
	Escape(&options)
	c, err := client.NewLazyClient(options)
	require.NoError(t, err)
	defer c.Close()
	for id, want := range map[string]string{"release/2.54 #412": "workflow:release/2.54 #412", "größe": "workflow:gr%C3%B6%C3%9Fe"} {
		require.NoError(t, c.SignalWorkflow(t.Context(), id, "", "finish", nil))
		require.Equal(t, []string{want, id}, <-service.got)
	}
}
