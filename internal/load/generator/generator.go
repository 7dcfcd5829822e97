// Package generator is the built-in load generator, and the probe beside the tools that have no timeline.
package generator

import (
	"context"
	"math"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/longhaul-tests/longhaul/internal/load/driver"
	"github.com/longhaul-tests/longhaul/internal/metrics/series"
	"github.com/longhaul-tests/longhaul/step"
)

const (
	tick = 100 * time.Millisecond
	// never is the end of a window that has none yet.
	never = time.Duration(math.MaxInt64)
)

// Driver is the built-in generator. Its process should end soon after Run: requests that were given up may still be open.
type Driver struct {
	// Portable rules out the fast path.
	Portable bool
}

// Run implements [driver.Driver].
func (d Driver) Run(job driver.Job, out *driver.SampleWriter) error {
	l, t, err := newLoad(job, out)
	if err != nil {
		return err
	}
	l.portable = d.Portable
	return l.begin(job.Start, l.sender(t))
}

// load is what the senders of one generator share.
type load struct {
	config step.Load
	clock  *clock
	rec    *recorder
	emit   func(series.Sample) error
	out    *driver.SampleWriter
	// pool is the most connections of an open loop.
	pool int
	// drain is how long streams may go on after the window.
	drain time.Duration
	// broken takes an error of the generator's own, which ends it.
	broken          chan error
	portable, probe bool
	// gauge is nil for a probe.
	gauge *gauge
}

func newLoad(job driver.Job, out *driver.SampleWriter) (*load, *target, error) {
	pool, err := poolSize(job.Config, openFileLimit())
	if err != nil {
		return nil, nil, err
	}
	t, err := newTarget(job.Config, job.Files)
	return &load{config: job.Config, out: out, emit: out.Write, pool: pool, drain: job.Config.Drain(), broken: make(chan error, 1)}, t, err
}

// begin waits for notBefore, and then runs send, which returns when the window has closed.
func (l *load) begin(notBefore time.Time, send func(context.Context) error) error {
	makeRoomForFiles(l.mostConnections() + spareFiles)
	wait := time.Until(notBefore)
	time.Sleep(wait) // Generators on several nodes start together.
	now := time.Now()
	if err := l.out.SetStart(now); err != nil {
		return err
	}
	start := l.out.Start()
	from := max(now.Sub(start), 0)
	if from == 0 || wait > 0 && from < FrozenAfter {
		// Neither the write of the start nor a late waking is part of the window, whose first request is due at once.
		from, now = 0, time.Now()
	}
	l.clock = &clock{origin: now.Add(-from)}
	end := never
	if planned, ok := series.Planned(l.config); ok {
		end = planned
	}
	l.rec = newRecorder(from, end, l.probe)
	l.rec.streams, l.rec.slo, l.rec.drain = l.config.Stream != "", l.config.SLO, l.drain
	if len(l.config.Stages) > 0 {
		l.rec.stages = shapeOf(l.config.Stages, 0)
	}
	if err := l.write(series.Sample{Kind: series.Begin, Start: start.UTC(), From: min(from, end).Milliseconds()}); err != nil {
		return err
	}
	return l.run(start, send)
}

func (l *load) mostConnections() int {
	if l.config.Rate > 0 {
		return l.pool
	}
	return turnsOf(l.config).senders
}

// sender prepares the function that sends until the window closes.
func (l *load) sender(t *target) func(context.Context) error {
	if c := l.config; c.Rate == 0 && c.RatePerUser == 0 && c.RetryBackoff == 0 && len(c.Stages) == 0 {
		t.idle.ignore()
	}
	if send := l.fastSender(t); send != nil {
		return send
	}
	if l.config.Threads > 0 {
		runtime.GOMAXPROCS(l.config.Threads)
	}
	l.gauge = newGauge(min(runtime.GOMAXPROCS(0), runtime.NumCPU()), processorTime)
	return func(ctx context.Context) error {
		if l.config.Rate > 0 {
			l.openLoop(ctx, t, l.config.Rate)
		} else {
			l.closedLoop(ctx, t)
		}
		return nil
	}
}

// run writes samples while send works, and the End once all is counted.
func (l *load) run(start time.Time, send func(context.Context) error) error {
	ctx, stopSending := context.WithCancel(context.Background())
	defer stopSending()
	if end := l.rec.windowEnd(); end != never {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, l.clock.at(end))
		defer cancel()
	}
	giveUpAt := never
	heedFinish := func() {
		if request, asked := l.out.StopRequested(); asked {
			l.rec.closeWindow(l.clock.now(), request.At.Sub(start))
			giveUpAt = min(giveUpAt, l.clock.now()+request.Grace)
			stopSending()
		}
	}
	heedFinish()
	sent := make(chan error, 1)
	go func() { sent <- send(ctx) }()

	for ticks, done := time.Tick(tick), false; !done; {
		select {
		case err := <-sent:
			if err != nil {
				return err
			}
			done = true
		case err := <-l.broken:
			return err
		case <-ticks:
			l.clock.catchUp(time.Now().Round(0))
			if l.gauge != nil {
				l.gauge.read(l.clock.now(), l.rec)
			}
			heedFinish()
			if l.clock.now() >= l.rec.windowEnd() {
				stopSending()
			}
			done = l.clock.now() >= giveUpAt
		}
		if err := l.write(l.rec.take(l.clock.now(), done)...); err != nil {
			return err
		}
	}
	end := l.rec.windowEnd().Milliseconds()
	return l.write(series.Sample{Kind: series.End, From: end, To: end})
}

func (l *load) write(samples ...series.Sample) error {
	for _, s := range samples {
		if err := l.emit(s); err != nil {
			return err
		}
	}
	return nil
}

// clock gives the time since the load began. It is monotonic, plus the time for
// which the machine was suspended: Temporal's timers count that too, and so it
// shows as a gap.
type clock struct {
	origin time.Time
	slept  atomic.Int64
}

func (c *clock) now() time.Duration { return time.Since(c.origin) + time.Duration(c.slept.Load()) }

// at converts to a time that keeps the monotonic reading.
func (c *clock) at(offset time.Duration) time.Time {
	return c.origin.Add(offset - time.Duration(c.slept.Load()))
}

// catchUp follows a leap forward of the wall clock.
func (c *clock) catchUp(wall time.Time) {
	if leap := wall.Sub(c.origin.Round(0)) - c.now(); leap > FrozenAfter {
		c.slept.Add(int64(leap))
	}
}
