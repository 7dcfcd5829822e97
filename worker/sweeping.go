package worker

import (
	"context"
	"log/slog"
	"os"
	"sync"
	"time"

	"go.temporal.io/sdk/client"

	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/cluster/sweep"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/step"
)

const (
	// looksPerPatience gives a look a minute by default. One of them is thorough, and lists executions.
	looksPerPatience = 10
	longestSweep     = time.Hour
)

// sweepOwnRuns removes what the closed runs of this machine have left, until it is stopped.
func sweepOwnRuns(c client.Client, h machine.Host, queue string, logger *slog.Logger) (stop func()) {
	pause := max(machinePatience()/looksPerPatience, time.Second)
	sweeper := sweep.Sweeper{Host: h, Client: c, Queue: queue}
	look := func(ctx context.Context, thorough bool) {
		bounded, cancel := context.WithTimeout(ctx, longestSweep)
		defer cancel()
		swept, err := sweeper.SweepOwn(bounded, pause, thorough)
		for _, item := range swept.Items {
			logger.Info("Swept what a closed run had left.", "WorkflowID", item.Run, "kind", item.Kind, "name", item.Name)
		}
		if (err != nil || len(swept.Problems) > 0) && ctx.Err() == nil {
			logger.Warn("The sweep will be tried again.", "error", err, "problems", swept.Problems)
		}
	}
	ctx, cancel := context.WithCancel(context.Background())
	var sweeping sync.WaitGroup
	sweeping.Go(func() {
		for n := 0; poll.Sleep(ctx, pause); n++ {
			look(ctx, n%looksPerPatience == 0)
		}
	})
	return func() {
		cancel()
		sweeping.Wait()
	}
}

func machinePatience() time.Duration {
	var env step.Env
	_ = env.Patience.UnmarshalText([]byte(os.Getenv("LONGHAUL_PATIENCE"))) // A run reports a wrong one.
	return protocol.PatienceOf(env)
}
