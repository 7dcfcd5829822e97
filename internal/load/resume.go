package load

import (
	"context"
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/metrics/series"
	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// lossChunks is how far back from its end a load may be cut for a lost cluster: some
// five minutes. An outage from before that stays in the figures.
const lossChunks = 6

func carriedFile(env step.Env, stepID string) string {
	return machine.Workspace(env.Workspace).Path(fmt.Sprintf("carried.%s.%d.json", stepID, env.Attempt))
}

// Resume gives what the attempts up to `before` have measured of a load, and its config
// for the time that remains. Lost says that the end of the last one is not the service's doing.
func Resume(
	ctx context.Context, s store.Store, runID string, before result.Step, config step.Load, lost bool,
) (series.Carried, step.Load, error) {
	var carried series.Carried
	keys := store.AttemptOf(runID, before.Attempt)
	if _, err := store.GetJSON(ctx, s, keys.Carried(before.ID), &carried); err != nil {
		return carried, config, err
	}
	total, err := chunks{s, keys.Series(before.ID)}.total(ctx, config, lost)
	carried.Add(before.Attempt, config, total)
	if _, planned := series.Planned(config); planned {
		done := (time.Duration(carried.Window.MeasuredMS) * time.Millisecond).Truncate(time.Second)
		config.Duration = max(config.Duration-step.Duration(done), config.Skip+step.Duration(time.Second))
	}
	return carried, config, err
}

// Carry leaves the earlier segments where the load's collector finds them.
func Carry(env step.Env, stepID string, carried series.Carried) error {
	return disk.WriteJSON(carriedFile(env, stepID), carried)
}

// total sums all that is stored or, with lost, what came before the loss.
func (c chunks) total(ctx context.Context, config step.Load, lost bool) (series.Aggregator, error) {
	names, err := c.store.List(ctx, path.Dir(c.Key(1)))
	if err != nil {
		return series.Aggregator{}, err
	}
	last := 0
	for slices.Contains(names, path.Base(c.Key(last+1))) {
		last++
	}
	from := last
	if lost {
		from = max(last-lossChunks, 0)
	}
	point, err := c.checkpoint(ctx, from)
	if err != nil {
		return series.Aggregator{}, err
	}
	var samples []series.Sample
	err = c.eachSample(ctx, from+1, last, func(s series.Sample) { samples = append(samples, s) })
	for _, sample := range series.BeforeTheLoss(samples) {
		point.Total.Add(config, sample)
	}
	return point.Total, err
}

// joinSegments replaces the figures of a load that went on after a retry by those of all
// its segments. These are no basis for comparing releases.
func joinSegments(run machine.Run, stepID string, config step.Load, own series.Aggregator, out *step.Output) error {
	var carried series.Carried
	if found, err := disk.ReadJSON(carriedFile(run.Env, stepID), &carried); !found {
		return err
	}
	all, segments := carried.Join(run.Env.Attempt, config, own)
	for name, value := range all.Metrics(config) {
		out.Metrics[name] = value
	}
	out.Errors, out.Segments, out.PerfMetrics = all.Window.Errors, segments, nil
	out.Note = joinNotes(fmt.Sprintf("measured in %d segments, not as one soak", len(segments)), out.Note)
	return nil
}
