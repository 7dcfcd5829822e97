// Package generator is the process that sends a load and writes down what it
// sees. It needs no worker: it reads a Job from its folder, appends a
// series.Sample a second, and ends at its deadline or when it is told to.
//
// A generator that dies is followed by another on the same folder. That one
// keeps the first one's clock, so the time between them shows as a gap.
package generator

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/machine/reexec"
	"github.com/longhaul-tests/longhaul/internal/metrics/series"
	"github.com/longhaul-tests/longhaul/step"
)

// Helper names the generator's process, and PodHelper the same in a pod or on one of
// Ray's nodes. There the folder holds only the job and the finish request, and the
// samples are printed.
const (
	Helper    = "__generate"
	PodHelper = "__generate_in_pod"
)

const (
	tick = 100 * time.Millisecond
	// never is the end of a window that has none yet.
	never = time.Duration(math.MaxInt64)
)

func init() {
	reexec.Helper(Helper, func(dir string) error { return generate(Folder(dir)) })
	reexec.Helper(PodHelper, func(dir string) error { return generateInPod(Folder(dir)) })
}

// load is what the senders of one generator share.
type load struct {
	config step.Load
	// files is the folder of the shipped files.
	files string
	clock *clock
	rec   *recorder
	emit  func(series.Sample) error
	logf  func(format string, args ...any)
	// pool is the most connections of an open loop.
	pool int
	// broken takes an error of the generator's own, which ends it.
	broken chan error
	// portable rules out the fast path.
	portable bool
	// gauge is nil beside a tool. finishAsked gives the request to close the window, once there is one.
	gauge       *gauge
	finishAsked func() (finishRequest, bool)
}

func generate(folder Folder) error {
	var job Job
	if _, err := disk.ReadJSON(folder.Job(), &job); err != nil {
		return err
	}
	if job.Config.Tool == "locust" {
		return runLocust(folder, job)
	}
	lock, err := folder.Claim()
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()
	return (&load{finishAsked: folder.finishAsked, emit: folder.Write, logf: folder.logf}).begin(job, folder.settleStart)
}

func generateInPod(folder Folder) error {
	var job Job
	if found, err := disk.ReadJSON(folder.Job(), &job); !found {
		return errors.Join(errors.New("there is no job"), err)
	}
	job.Files = cmp.Or(job.Files, string(folder)) // On a node, they lie beside the job.
	lines := 0
	emit := func(s series.Sample) error {
		lines++
		s.Line = lines
		encoded, err := json.Marshal(s)
		if err == nil {
			_, err = fmt.Printf("%s%s\n", samplePrefix, encoded)
		}
		return err
	}
	logf := func(format string, args ...any) { fmt.Printf(format, args...) }
	return (&load{finishAsked: folder.finishAsked, emit: emit, logf: logf}).begin(job, func(now time.Time) (time.Time, error) {
		if job.Start.IsZero() {
			return now, nil
		}
		return job.Start, nil
	})
}

// begin sends the load. Given the time now, settleStart says when the load began.
func (l *load) begin(job Job, settleStart func(now time.Time) (time.Time, error)) (err error) {
	l.config, l.files, l.broken = job.Config, job.Files, make(chan error, 1)
	if l.pool, err = poolSize(job.Config, openFileLimit()); err != nil {
		return err
	}
	send, err := l.sender(job)
	if err != nil {
		return err
	}
	makeRoomForFiles(l.mostConnections() + spareFiles)
	time.Sleep(time.Until(job.Start)) // Generators on several nodes start together.
	now := time.Now()
	start, err := settleStart(now)
	if err != nil {
		return err
	}
	from := max(now.Sub(start), 0)
	if from == 0 {
		now = time.Now() // Settling took a write to disk, which is not part of the window.
	}
	l.clock = &clock{origin: now.Add(-from)}
	end := never
	if planned, ok := series.Planned(job.Config); ok {
		end = planned
	}
	l.rec = newRecorder(from, end, series.Probed(job.Config))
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
func (l *load) sender(job Job) (func(context.Context) error, error) {
	if series.Probed(job.Config) {
		return l.sliceSender(job.Program)
	}
	target, err := newTarget(job.Config, l.files)
	if err != nil {
		return nil, err
	}
	if c := job.Config; c.Rate == 0 && c.RatePerUser == 0 && c.RetryBackoff == 0 {
		target.idle.ignore()
	}
	if send := l.fastSender(target); send != nil {
		return send, nil
	}
	if job.Config.Threads > 0 {
		runtime.GOMAXPROCS(job.Config.Threads)
	}
	l.gauge = newGauge(min(runtime.GOMAXPROCS(0), runtime.NumCPU()), processorTime)
	return func(ctx context.Context) error {
		if job.Config.Rate > 0 {
			l.openLoop(ctx, target, job.Config.Rate)
		} else {
			l.closedLoop(ctx, target)
		}
		return nil
	}, nil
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
		if request, asked := l.finishAsked(); asked {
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
			if heedFinish(); l.clock.now() >= l.rec.windowEnd() {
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

// dieLike ends this process if a signal ended its tool. The collector then starts
// afresh, and what the tool had not reported is a gap.
func dieLike(err error) error {
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && !exit.Exited() {
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL) // A process may always signal itself.
		select {}
	}
	return err
}
