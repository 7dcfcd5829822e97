package cli

import (
	"context"
	"time"

	enumspb "go.temporal.io/api/enums/v1"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/starter"
)

const (
	// A worker asks for work again at least this often.
	longPoll        = 75 * time.Second
	askPollersEvery = 3 * time.Second
)

// look gives a run's status and its heartbeats, by step id. Those of the run
// itself are under "".
func (b *backend) look(ctx context.Context, id string) (starter.Status, map[string]protocol.Live, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	status, err := b.Status(ctx, id)
	if err != nil || !status.Open {
		return status, nil, err
	}
	b.mentionIdleQueue(ctx, &status)
	live := map[string]protocol.Live{}
	for _, s := range status.Record.Steps {
		if s.Status == result.Running {
			live[s.ID] = b.heartbeat(ctx, protocol.StepWorkflowID(id, status.Record.Attempt, s.ID))
		}
	}
	b.lookAtMembers(ctx, status.Record, live)
	live[""] = b.heartbeat(ctx, id) // Beside the steps, it tells of a store that is down.
	return status, live, nil
}

// heartbeat gives nothing if it cannot be read: the display does without.
func (b *backend) heartbeat(ctx context.Context, workflowID string) protocol.Live {
	description, err := b.Client.DescribeWorkflow(ctx, workflowID, "")
	if err != nil {
		return protocol.Live{}
	}
	for _, pending := range description.RawResponse.GetPendingActivities() {
		var live protocol.Live
		if b.DataConverter.FromPayloads(pending.GetHeartbeatDetails(), &live) == nil && live != (protocol.Live{}) {
			return live
		}
	}
	return protocol.Live{}
}

// lookAtMembers adds where the first few open runs of a suite or a bisect stand.
func (b *backend) lookAtMembers(ctx context.Context, record result.Record, live map[string]protocol.Live) {
	const most = 8
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	for _, m := range record.Runs {
		if m.Status != result.Running || len(live) >= most {
			continue
		}
		if status, err := b.Status(ctx, m.ID); err == nil && status.Open {
			live[asStep(m).ID] = protocol.Live{Message: status.Progress}
		}
	}
}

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

// mentionIdleQueue adds to an open run's progress that no worker polls its queue on the user's own server.
func (b *backend) mentionIdleQueue(ctx context.Context, status *starter.Status) {
	if b.embedded == nil && time.Since(b.askedPollersAt) > askPollersEvery {
		count, err := b.pollers(ctx, status.TaskQueue)
		b.askedPollersAt, b.queueIsIdle = time.Now(), err == nil && count == 0
	}
	if b.queueIsIdle {
		status.Progress += "; no worker is polling " + status.TaskQueue + ": start `longhaul worker`"
	}
}
