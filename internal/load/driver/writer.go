package driver

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/machine/reexec"
	"github.com/longhaul-tests/longhaul/internal/metrics/series"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
)

// SampleWriter takes a load's samples and log, and knows when the load began and whether it is to stop.
type SampleWriter struct {
	Folder Folder
	// Last is the latest sample, which may be an earlier process's.
	Last series.Sample
	// StopRequested gives the request to close the window, once there is one.
	StopRequested func() (reexec.StopRequest, bool)

	start time.Time
	write func(series.Sample) error
	log   func(line string) error
	// lock is set for a writer that Open gave.
	lock *disk.FileLock
}

// Open makes this process the folder's only writer, and goes on from the samples that are there.
func Open(folder Folder) (*SampleWriter, error) {
	lock, err := disk.TryLock(folder.Path("generator.lock"))
	if lock == nil {
		return nil, errors.Join(errors.New("another generator is sending this load"), err)
	}
	w := &SampleWriter{Folder: folder, StopRequested: folder.StopRequested, lock: lock}
	w.write = w.appendToFile
	w.log = func(line string) error { return disk.Append(folder.Log(), []byte(line+"\n")) }
	start, _ := os.ReadFile(folder.Path("start"))
	if nanos, err := strconv.ParseInt(string(start), 10, 64); err == nil {
		w.start = time.Unix(0, nanos)
	}
	for line := range strings.Lines(disk.Tail(folder.Samples(), 1<<20)) {
		var sample series.Sample
		if json.Unmarshal([]byte(line), &sample) == nil {
			w.Last = sample
		}
	}
	// The line break ends a line that a process before this one left half written.
	return w, disk.Append(folder.Samples(), []byte("\n"))
}

// ToFunc gives a writer with no folder and no log.
func ToFunc(write func(series.Sample) error, stopRequested func() (reexec.StopRequest, bool)) *SampleWriter {
	return &SampleWriter{StopRequested: stopRequested, write: write, log: func(string) error { return nil }}
}

// Close lets another process open the folder.
func (w *SampleWriter) Close() { _ = w.lock.Close() }

// Write takes the next sample.
func (w *SampleWriter) Write(s series.Sample) error {
	w.Last = s
	return w.write(s)
}

func (w *SampleWriter) appendToFile(s series.Sample) error {
	line, err := json.Marshal(s)
	if err != nil {
		return err
	}
	if s.LastError != "" {
		// The samples have the figures; this is only commentary.
		_ = w.Logf("second %d: %d of %d requests failed, the last with: %s", s.From/1000, s.Failures, s.Requests, s.LastError)
	}
	return disk.Append(w.Folder.Samples(), append(line, '\n'))
}

// Logf adds a line to the load's log, unless it is blank. Any goroutine may call it.
func (w *SampleWriter) Logf(format string, args ...any) error {
	if line := fmt.Sprintf(format, args...); strings.TrimSpace(line) != "" {
		return w.log(line)
	}
	return nil
}

// Start is when the load's first generator began, or zero if none has.
func (w *SampleWriter) Start() time.Time { return w.start }

// SetStart does nothing if the load has begun before.
func (w *SampleWriter) SetStart(at time.Time) (err error) {
	if !w.start.IsZero() {
		return nil
	}
	w.start = at.Round(0)
	if w.lock != nil {
		_, err = disk.WriteOnce(w.Folder.Path("start"), strconv.FormatInt(at.UnixNano(), 10))
	}
	return err
}

// Ended says whether the End has been written.
func (w *SampleWriter) Ended() bool { return w.Last.Kind == series.End }

// WindowEnd gives when the window closed or is to close, if that is known, and the
// grace for the requests in flight then.
func (w *SampleWriter) WindowEnd(job Job) (at time.Time, grace time.Duration, known bool) {
	if planned, ok := series.Planned(job.Config); ok && !w.start.IsZero() {
		at, grace, known = w.start.Add(planned), job.Config.Drain(), true
	}
	if request, asked := w.StopRequested(); asked && (!known || request.At.Before(at)) {
		return request.At, request.Grace, true
	}
	return at, grace, known
}

// End closes the window at a time, on behalf of a generator that is not there to do it.
func (w *SampleWriter) End(at time.Time) error { return w.end(at, "") }

// FailLocustfile ends a load whose locustfile has ended Locust, given its last error.
// Before the load has begun the service cannot be the cause, so the error blames the test.
func (w *SampleWriter) FailLocustfile(lastError string) error {
	reason := "Locust could not run the locustfile: " + lastError
	if w.start.IsZero() {
		return verdict.OfTest(reason)
	}
	return verdict.OfMachine(w.end(w.Reached(), reason))
}

// Reached is the time up to which there are samples.
func (w *SampleWriter) Reached() time.Time {
	return w.start.Add(time.Duration(max(w.Last.From, w.Last.To)) * time.Millisecond)
}

func (w *SampleWriter) end(at time.Time, fatal string) error {
	var err error
	if w.start.IsZero() {
		err = errors.Join(w.SetStart(at), w.Write(series.Sample{Kind: series.Begin, Start: at.UTC()}))
	}
	end := max(at.Sub(w.start).Milliseconds(), 0)
	return errors.Join(err, w.Write(series.Sample{Kind: series.End, From: end, To: end, Fatal: fatal}))
}

// samplePrefix marks a sample among what a generator in a pod or on a node, or Locust, prints.
const samplePrefix = "longhaul-sample "

// printed is such a sample.
type printed struct {
	series.Sample
	// LatencyUS counts latencies by their microseconds, for a tool that cannot encode a histogram.
	LatencyUS map[int64]int64 `json:"latency_us,omitempty"`
	// History holds the rows that the tool's own has gained.
	History string `json:"history,omitempty"`
}

// JournalVariable, if it is set, names a file to which a generator adds each sample that it prints.
const JournalVariable = "LONGHAUL_JOURNAL"

// Printer gives a writer for a generator whose folder has only the job and the request to stop.
// It numbers the samples, so that a reader can tell one that comes twice.
func Printer(to io.Writer, folder Folder, start time.Time) *SampleWriter {
	w := &SampleWriter{Folder: folder, StopRequested: folder.StopRequested, start: start}
	w.log = func(line string) error {
		_, err := fmt.Fprintln(to, line)
		return err
	}
	lines := 0
	w.write = func(s series.Sample) error {
		lines++
		s.Line = lines
		encoded, err := json.Marshal(s)
		if err != nil {
			return err
		}
		if journal := os.Getenv(JournalVariable); journal != "" {
			_ = disk.Append(journal, []byte(samplePrefix+string(encoded)+"\n")) // It is only a second copy.
		}
		return w.log(samplePrefix + string(encoded))
	}
	return w
}

// IsSample tells a printed sample from the other lines.
func IsSample(line string) bool { return strings.HasPrefix(line, samplePrefix) }

func parse(source, line string) (p printed, ok bool) {
	ok = IsSample(line) && json.Unmarshal([]byte(line[len(samplePrefix):]), &p) == nil
	p.Source = source
	if len(p.LatencyUS) > 0 {
		p.Latency = series.NewHistogram()
		for us, count := range p.LatencyUS {
			p.Latency.RecordMany(time.Duration(us)*time.Microsecond, count)
		}
	}
	return p, ok
}

// NextLine is the number of the sample that is due from a generator.
func (w *SampleWriter) NextLine(source string) int {
	if source != w.Last.Source {
		return 1
	}
	return w.Last.Line + 1
}

// SkipsAhead says whether a line is a sample that comes after some which are missing.
func (w *SampleWriter) SkipsAhead(source, line string) bool {
	p, ok := parse(source, line)
	return ok && !w.Ended() && p.Line > w.NextLine(source)
}

// Take writes down one line that the load's only generator, source, printed. It passes over a sample that it has had before.
func (w *SampleWriter) Take(source, line string) error {
	p, ok := parse(source, line)
	if !ok {
		return w.Logf("%s", line)
	}
	if w.Ended() || source == w.Last.Source && p.Line <= w.Last.Line {
		return nil
	}
	var err error
	if p.History != "" {
		err = disk.Append(w.Folder.History(), []byte(p.History))
	}
	if err == nil && p.Kind == series.Begin {
		err = w.SetStart(p.Start)
	}
	if err != nil {
		return err
	}
	return w.Write(p.Sample)
}

// TakeFromNode writes down one line that one of several generators printed. It is the collector that drops repeats.
func (w *SampleWriter) TakeFromNode(node, line string) error {
	if p, ok := parse(node, line); ok {
		return w.Write(p.Sample)
	}
	return w.Logf("node %.8s: %s", node, line)
}

// DieIfSignalled takes the error of a tool's process, and ends this one if a signal ended that.
// The collector then starts afresh, and what the tool had not reported is a gap.
func DieIfSignalled(err error) {
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && !exit.Exited() {
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL) // A process may always signal itself.
		select {}
	}
}
