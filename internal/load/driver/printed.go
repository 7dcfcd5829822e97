package driver

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/metrics/series"
)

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
