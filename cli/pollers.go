package cli

import (
	"context"
	"time"

	enumspb "go.temporal.io/api/enums/v1"

	"github.com/longhaul-tests/longhaul/starter"
)

const (
	// A worker asks for work again at least this often.
	longPoll        = 75 * time.Second
	askPollersEvery = 3 * time.Second
)

// pollers counts the workers that have asked a task queue for work lately.
func (b *backend) pollers(ctx context.Context, queue string) (count int, err error) {
	described, err := b.Client.DescribeTaskQueue(ctx, queue, enumspb.TASK_QUEUE_TYPE_WORKFLOW)
	for _, poller := range described.GetPollers() {
		if time.Since(poller.GetLastAccessTime().AsTime()) < longPoll {
			count++
		}
	}
	return count, err
}

// idleQueue notices that no worker polls a run's queue on the user's own server.
type idleQueue struct {
	*backend
	askedAt time.Time
	idle    bool
}

// mention adds that to the progress.
func (q *idleQueue) mention(ctx context.Context, status starter.Status) starter.Status {
	if q.embedded != nil || !status.Open {
		return status
	}
	if time.Since(q.askedAt) > askPollersEvery {
		count, err := q.pollers(ctx, status.TaskQueue)
		q.askedAt, q.idle = time.Now(), err == nil && count == 0
	}
	if q.idle {
		status.Progress += "; no worker is polling " + status.TaskQueue + ": start `longhaul worker`"
	}
	return status
}
