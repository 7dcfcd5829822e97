package generator

import (
	"context"
	"time"

	"github.com/longhaul-tests/longhaul/internal/load/driver"
	"github.com/longhaul-tests/longhaul/internal/metrics/series"
)

// Probe is a slow open loop beside a tool that has no timeline. It keeps the load's clock and window.
type Probe struct {
	Rate float64
	// Check sees each sample in order, and gives the one to write.
	Check func(series.Sample) series.Sample
	// Beside runs the tool until the context ends, which is when the window closes.
	Beside func(context.Context, Window) error
}

// Run implements [driver.Driver].
func (p Probe) Run(job driver.Job, out *driver.SampleWriter) error {
	l, t, err := newLoad(job, out)
	if err != nil {
		return err
	}
	l.probe = true
	l.emit = func(s series.Sample) error { return out.Write(p.Check(s)) }
	return l.begin(job.Start, func(ctx context.Context) error {
		probing := make(chan struct{})
		go func() {
			defer close(probing)
			l.openLoop(ctx, t, p.Rate)
		}()
		if err := p.Beside(ctx, Window{l}); err != nil {
			return err
		}
		<-probing
		return nil
	})
}

// Window is the load as the tool beside a Probe sees it. Times count from the load's start.
type Window struct{ l *load }

// Now is the time.
func (w Window) Now() time.Duration { return w.l.clock.now() }

// End is when the window closes, which a request to stop brings forward.
func (w Window) End() time.Duration { return w.l.rec.windowEnd() }

// SleepUntil returns early if ctx ends.
func (w Window) SleepUntil(ctx context.Context, at time.Duration) { w.l.sleepUntil(ctx, at) }

// Add puts a sample of the tool's in line with the probe's.
func (w Window) Add(now time.Duration, s series.Sample) { w.l.rec.add(now, s) }

// SetBlind makes time pass unmeasured, while the tool is frozen.
func (w Window) SetBlind(blind bool) { w.l.rec.setBlind(w.Now(), blind) }
