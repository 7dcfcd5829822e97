package plan

import (
	"cmp"
	"context"
	"sync"
	"time"

	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/activity"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/runinfo"
)

// server remembers for a minute what a worker has learned of its Temporal.
type server struct {
	mu         sync.Mutex
	askedAt    time.Time
	namespace  string
	attributes []string
}

// facts gives the namespace's id, and the search attributes that it has. Setting one
// that it lacks would block a workflow for good.
func (s *server) facts(ctx context.Context) (namespace string, attributes []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.askedAt) < time.Minute {
		return s.namespace, s.attributes
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	c := activity.GetClient(ctx)
	s.askedAt, s.namespace, s.attributes = time.Now(), cmp.Or(s.namespace, runinfo.Namespace(ctx, c, activity.GetInfo(ctx).Namespace)), nil
	for _, name := range protocol.Attributes {
		// A query needs fewer rights than the operator's listing, and fails on another type.
		if _, err := c.CountWorkflow(ctx, &workflowservice.CountWorkflowExecutionsRequest{Query: name + " STARTS_WITH '-'"}); err == nil {
			s.attributes = append(s.attributes, name)
		}
	}
	return s.namespace, s.attributes
}
