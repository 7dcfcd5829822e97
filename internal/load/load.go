// Package load runs a load step on the worker's machine: it keeps a generator running,
// and stores the samples that it writes in numbered chunks.
package load

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/base/text"
	"github.com/longhaul-tests/longhaul/internal/load/driver"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/metrics/series"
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

// dueEndFile holds when the sibling that a load runs until has ended.
func dueEndFile(run machine.Run, stepID string) string {
	return run.Path("steps", stepID, "due-end.json")
}

// cutBack ends the window where the load's sibling ended, if the generator was told
// only later. The time beyond would dilute what the sibling did to the service.
func (c *collector) cutBack(ctx context.Context, end checkpoint, lastChunk int) (checkpoint, error) {
	var due time.Time
	_, err := disk.ReadJSON(dueEndFile(c.run, c.stepID), &due)
	cutMS := end.Total.CutAt(c.config, due)
	if err != nil || cutMS == 0 {
		return end, err
	}
	point, from := end, lastChunk
	for from > 0 && point.Total.ReachedMS >= cutMS && err == nil {
		from--
		point, err = c.stored.checkpoint(ctx, from)
	}
	if err != nil {
		return end, err
	}
	point.Total.CutMS = cutMS
	if err := c.stored.eachSample(ctx, from+1, lastChunk, func(s series.Sample) { point.add(c.config, s) }); err != nil {
		return end, err
	}
	point.sumNodes()
	beyond := text.Duration(time.Duration(end.Total.HorizonMS-cutMS) * time.Millisecond)
	point.note = fmt.Sprintf("the load went on for %s after %s had ended, which is left out", beyond, c.config.Until)
	return point, nil
}

func joinNotes(first, second string) string { return strings.Trim(first+"; "+second, "; ") }
