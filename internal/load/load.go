// Package load runs a load step on the worker's machine: it keeps a generator running,
// and stores the samples that it writes in numbered chunks.
package load

import (
	"context"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/load/driver"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/protocol"
)

// Stop closes a load's window, and awaits the requests in flight for grace. Collect then sees the end.
// If it is known, due is when the window should have closed. A second call does no more than shorten the grace.
func Stop(run machine.Run, stepID string, grace time.Duration, due time.Time) error {
	dir, err := run.StepDir(stepID)
	if err == nil && !due.IsZero() {
		err = disk.WriteJSON(dueEndFile(run, stepID), due)
	}
	if err != nil {
		return err
	}
	return driver.At(dir).RequestStop(grace)
}

// measuringFile exists once a load's window has begun.
func measuringFile(run machine.Run, stepID string) string {
	return run.Path("steps", stepID, "measuring")
}

// AwaitMeasuring returns when each of the loads is being measured. It only reads.
func AwaitMeasuring(ctx context.Context, run machine.Run, stepIDs []string) error {
	for _, id := range stepIDs {
		machine.Show(ctx, protocol.Live{Message: "waiting until " + id + " is being measured"})
		err := poll.Until(ctx, lookEvery, func() (bool, error) { return disk.Exists(measuringFile(run, id)), nil })
		if err != nil {
			return err
		}
	}
	return nil
}
