package generator

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/metrics/series"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
)

// samplePrefix marks a sample among what a generator in a pod, or Locust, prints.
const samplePrefix = "longhaul-sample "

// printed is such a sample.
type printed struct {
	series.Sample
	// LatencyUS counts Locust's latencies by their microseconds.
	LatencyUS map[int64]int64 `json:"latency_us,omitempty"`
	// History holds the rows that Locust's own has gained.
	History string `json:"history,omitempty"`
}

// TakeFrom writes down one line that the generator on a node printed.
func (f Folder) TakeFrom(node, line string) error {
	var s series.Sample
	if !IsSample(line) || json.Unmarshal([]byte(line[len(samplePrefix):]), &s) != nil {
		return disk.Append(f.Log(), fmt.Appendf(nil, "node %.8s: %s\n", node, line))
	}
	s.Source = node
	return f.Write(s)
}

// Intake writes what another process prints into a load's folder, as if a generator ran there.
type Intake struct {
	folder Folder
	lock   *os.File
	// Last is the latest sample in the folder.
	Last series.Sample
}

// OpenIntake goes on from the samples that are in the folder.
func OpenIntake(folder Folder) (*Intake, error) {
	lock, err := folder.Claim()
	if err != nil {
		return nil, err
	}
	in := &Intake{folder: folder, lock: lock}
	for line := range strings.Lines(disk.Tail(folder.Samples(), 1<<20)) {
		var sample series.Sample
		if json.Unmarshal([]byte(line), &sample) == nil {
			in.Last = sample
		}
	}
	return in, nil
}

// Ended says whether the End has been written.
func (in *Intake) Ended() bool { return in.Last.Kind == series.End }

// IsSample tells a sample from the other lines.
func IsSample(line string) bool { return strings.HasPrefix(line, samplePrefix) }

// Take writes down one line that `source` printed. It passes over a sample that it has had before.
func (in *Intake) Take(source, line string) error {
	var p printed
	if !IsSample(line) || json.Unmarshal([]byte(line[len(samplePrefix):]), &p) != nil {
		return in.Logf("%s", line)
	}
	if in.Ended() || source == in.Last.Source && p.Line <= in.Last.Line {
		return nil
	}
	if p.Source = source; len(p.LatencyUS) > 0 {
		p.Latency = series.NewHistogram()
		for us, count := range p.LatencyUS {
			p.Latency.RecordMany(time.Duration(us)*time.Microsecond, count)
		}
	}
	if p.History != "" {
		if err := disk.Append(in.folder.History(), []byte(p.History)); err != nil {
			return err
		}
	}
	return in.add(p.Sample)
}

func (in *Intake) add(s series.Sample) error {
	if s.Kind == series.Begin {
		if _, err := in.folder.settleStart(s.Start); err != nil {
			return err
		}
	}
	in.Last = s
	return in.folder.Write(s)
}

// Logf adds a line to the load's log, unless it is blank.
func (in *Intake) Logf(format string, args ...any) error {
	if line := fmt.Sprintf(format, args...); strings.TrimSpace(line) != "" {
		return disk.Append(in.folder.Log(), []byte(line+"\n"))
	}
	return nil
}

// WindowEnd gives when the window closed or is to close, if that is known, and the
// grace for the requests in flight then.
func (in *Intake) WindowEnd(job Job) (at time.Time, grace time.Duration, known bool) {
	if planned, ok := series.Planned(job.Config); ok && !in.folder.Start().IsZero() {
		at, grace, known = in.folder.Start().Add(planned), job.Config.Drain(), true
	}
	if request, asked := in.folder.finishAsked(); asked && (!known || request.At.Before(at)) {
		return request.At, request.Grace, true
	}
	return at, grace, known
}

// End closes the window at a time, on behalf of a generator that is not there to do it.
func (in *Intake) End(at time.Time) error { return in.end(at, "") }

// FailLocustfile ends a load whose locustfile has ended Locust, given the last that it printed.
// Before the load has begun the service cannot be the cause, so the error blames the test.
func (in *Intake) FailLocustfile(lastWords string) error {
	reason, start := "Locust could not run the locustfile: "+lastWords, in.folder.Start()
	if start.IsZero() {
		return in.folder.NoteFailure(verdict.OfTest(reason))
	}
	return verdict.OfMachine(in.end(start.Add(time.Duration(max(in.Last.From, in.Last.To))*time.Millisecond), reason))
}

func (in *Intake) end(at time.Time, fatal string) error {
	var err error
	if in.folder.Start().IsZero() {
		err = in.add(series.Sample{Kind: series.Begin, Start: at.UTC()})
	}
	end := max(at.Sub(in.folder.Start()).Milliseconds(), 0)
	return errors.Join(err, in.add(series.Sample{Kind: series.End, From: end, To: end, Fatal: fatal}))
}
