// Package generator is the process that sends a load and writes down what it
// sees. It needs no worker: it reads a Job from its folder, appends a
// series.Sample a second, and ends at its deadline or when it is told to.
//
// A generator that dies is followed by another on the same folder. That one
// keeps the first one's clock, so the time between them shows as a gap.
package generator

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"time"

	"github.com/longhaul-tests/longhaul/internal/disk"
	"github.com/longhaul-tests/longhaul/internal/self"
	"github.com/longhaul-tests/longhaul/internal/series"
	"github.com/longhaul-tests/longhaul/step"
)

// Helper names the generator's process.
const Helper = "__generate"

const (
	tick = 100 * time.Millisecond
	// never is the end of a window that has none yet.
	never = time.Duration(math.MaxInt64)
)

// Folder is where a load's generators and their collector meet.
type Folder string

// Job is the path of the Job.
func (f Folder) Job() string { return filepath.Join(string(f), "job.json") }

// Samples is the path of the samples, a JSON object a line.
func (f Folder) Samples() string { return filepath.Join(string(f), "samples.jsonl") }

// Log is the path of the text for people: the tool's own reports, and errors.
func (f Folder) Log() string { return filepath.Join(string(f), "load.log") }

func (f Folder) finishFile() string { return filepath.Join(string(f), "finish.json") }

// Job is what to send. The URL is absolute.
type Job struct {
	Config step.Load `json:"config"`
	// Program is the path of the tool, unless that is the built-in one.
	Program string `json:"program,omitempty"`
}

type finishRequest struct {
	At    time.Time     `json:"at"`
	Grace time.Duration `json:"grace"`
}

// Finish closes the window, now or when a generator next runs. Requests in
// flight are awaited for grace. A second call can only shorten that.
func (f Folder) Finish(grace time.Duration) error {
	request := finishRequest{At: time.Now(), Grace: grace}
	if _, err := disk.ReadJSON(f.finishFile(), &request); err != nil {
		return err
	}
	request.Grace = min(request.Grace, grace)
	return disk.WriteJSON(f.finishFile(), request)
}

func init() { self.Helper(Helper, func(dir string) error { return generate(Folder(dir)) }) }

// load is what the senders of one generator share.
type load struct {
	config step.Load
	clock  *clock
	rec    *recorder
	log    *os.File
	// pool is the most connections of an open loop.
	pool int
	// broken takes an error of the generator's own, which ends it.
	broken chan error
}

func generate(folder Folder) error {
	var job Job
	if _, err := disk.ReadJSON(folder.Job(), &job); err != nil {
		return err
	}
	lock, err := disk.TryLock(filepath.Join(string(folder), "generator.lock"))
	if lock == nil {
		return errors.Join(errors.New("another generator is sending this load"), err)
	}
	defer func() { _ = lock.Close() }()
	samples, err := appendTo(folder.Samples())
	if err != nil {
		return err
	}
	l := &load{config: job.Config, broken: make(chan error, 1)}
	if l.pool, err = poolSize(job.Config, openFileLimit()); err != nil {
		return err
	}
	if l.log, err = appendTo(folder.Log()); err != nil {
		return err
	}
	send, err := l.sender(job)
	if err != nil {
		return err
	}
	start, from, err := l.startClock(folder)
	if err != nil {
		return err
	}
	end := never
	if planned, ok := series.Planned(job.Config); ok {
		end = planned
	}
	l.rec = newRecorder(from, end, job.Config.Tool != "builtin")

	// The line break ends a line that a generator before this one left half written.
	if _, err := samples.WriteString("\n"); err != nil {
		return err
	}
	begin := series.Sample{Kind: series.Begin, Start: start.UTC(), From: min(from, end).Milliseconds()}
	if err := l.write(samples, begin); err != nil {
		return err
	}
	return l.run(folder, start, samples, send)
}

// sender prepares the function that sends until the window closes.
func (l *load) sender(job Job) (func(context.Context) error, error) {
	if job.Config.Tool == "hey" {
		return l.heySender(job.Program)
	}
	if job.Config.Threads > 0 {
		runtime.GOMAXPROCS(job.Config.Threads)
	}
	target, err := newTarget(job.Config)
	return func(ctx context.Context) error {
		if job.Config.Rate > 0 {
			l.openLoop(ctx, target, job.Config.Rate)
		} else {
			l.closedLoop(ctx, target)
		}
		return nil
	}, err
}

// startClock gives when the load began, and how long ago that is.
func (l *load) startClock(folder Folder) (start time.Time, from time.Duration, err error) {
	now := time.Now()
	proposal := strconv.FormatInt(now.UnixNano(), 10)
	settled, err := disk.Settle(filepath.Join(string(folder), "start"), proposal)
	if err != nil {
		return start, 0, err
	}
	if settled == proposal {
		l.clock = &clock{origin: time.Now()}
		return now, 0, nil
	}
	nanos, err := strconv.ParseInt(settled, 10, 64)
	start = time.Unix(0, nanos)
	from = max(now.Sub(start), 0)
	l.clock = &clock{origin: now.Add(-from)}
	return start, from, err
}

// run writes samples while send works, and the End once all is counted.
func (l *load) run(folder Folder, start time.Time, samples *os.File, send func(context.Context) error) error {
	ctx, stopSending := context.WithCancel(context.Background())
	defer stopSending()
	if end := l.rec.windowEnd(); end != never {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, l.clock.at(end))
		defer cancel()
	}
	giveUpAt := never
	heedFinish := func() {
		var request finishRequest
		if asked, _ := disk.ReadJSON(folder.finishFile(), &request); asked {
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
			if heedFinish(); l.clock.now() >= l.rec.windowEnd() {
				stopSending()
			}
			done = l.clock.now() >= giveUpAt
		}
		if err := l.write(samples, l.rec.take(l.clock.now(), done)...); err != nil {
			return err
		}
	}
	end := l.rec.windowEnd().Milliseconds()
	return l.write(samples, series.Sample{Kind: series.End, From: end, To: end})
}

// write appends each sample in one call, so a reader never sees two mixed.
func (l *load) write(file *os.File, samples ...series.Sample) error {
	for _, s := range samples {
		line, err := json.Marshal(s)
		if err != nil {
			return err
		}
		if _, err := file.Write(append(line, '\n')); err != nil {
			return err
		}
		if s.LastError != "" {
			l.logf("second %d: %d of %d requests failed, the last with: %s\n", s.From/1000, s.Failures, s.Requests, s.LastError)
		}
	}
	return nil
}

func (l *load) logf(format string, args ...any) {
	_, _ = fmt.Fprintf(l.log, format, args...) // The samples have the figures; this is only commentary.
}

func appendTo(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_APPEND, disk.Private)
}
