package series

import (
	"slices"
	"time"

	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// Carried is what earlier attempts measured of a load that a retry goes on with.
type Carried struct {
	Window   Stats            `json:"window"`
	Segments []result.Segment `json:"segments"`
}

// Add takes one more attempt's part. Time that it left unmeasured is measured by the next.
func (c *Carried) Add(attempt int, config step.Load, t Aggregator) {
	if t.Window.MeasuredMS == 0 {
		return
	}
	c.Segments = append(c.Segments, t.segment(attempt, config, t.Window.MeasuredMS))
	c.Window = c.Window.joined(t.Window)
}

// Join gives the figures of all the segments, with t as the last. Rounds stay that one's,
// since a change between two clusters is no decay.
func (c Carried) Join(attempt int, config step.Load, t Aggregator) (Aggregator, []result.Segment) {
	segments := append(slices.Clone(c.Segments), t.segment(attempt, config, t.WindowMS(config)))
	t.HorizonMS = config.Skip.Std().Milliseconds() + t.WindowMS(config) + c.Window.MeasuredMS
	t.Window = t.Window.joined(c.Window)
	return t, segments
}

func (t *Aggregator) segment(attempt int, config step.Load, durationMS int64) result.Segment {
	return result.Segment{
		Attempt: attempt, StartedAt: t.Start.Add(config.Skip.Std()).UTC(), EndedAt: t.Start.Add(time.Duration(t.HorizonMS) * time.Millisecond).UTC(),
		Metrics: t.Window.metrics(durationMS),
	}
}

// BeforeTheLoss drops the samples from the second in which good replies ended for good.
func BeforeTheLoss(samples []Sample) []Sample {
	for i, s := range slices.Backward(samples) {
		if s.Kind == Second && !s.Drain && s.Requests > s.Failures {
			return samples[:i]
		}
	}
	return nil
}
