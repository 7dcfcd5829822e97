package worker

import (
	"context"
	"time"

	"go.temporal.io/sdk/client"

	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/machine"
)

const withdrawEvery = 5 * time.Second

// watchOffers removes the workspaces that were made for runs which never used them. It looks
// a last time when it is stopped, since an embedded worker ends with its run.
func watchOffers(c client.Client, h machine.Host) (stop func()) {
	withdraw := func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, withdrawEvery)
		defer cancel()
		h.WithdrawOffers(ctx, func(runID, execution string) bool {
			// A run that this Temporal does not hold may be open on another.
			described, err := c.DescribeWorkflow(ctx, runID, execution)
			return err == nil && described.RawResponse.GetWorkflowExecutionInfo().GetCloseTime() != nil
		})
	}
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		for poll.Sleep(ctx, withdrawEvery) {
			withdraw(ctx)
		}
		withdraw(context.WithoutCancel(ctx))
	}()
	return func() {
		cancel()
		<-ended
	}
}
