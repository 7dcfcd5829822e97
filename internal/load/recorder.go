package load

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"sync"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/base/text"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/metrics/series"
	"github.com/longhaul-tests/longhaul/internal/store/logship"
)

// Recorder writes the series of a step that sends its own requests, in a generator's format.
// A later Recorder of the same step adds to it.
type Recorder struct {
	run    machine.Run
	stepID string

	mu    sync.Mutex
	start time.Time
	// open is the second that is being counted.
	open series.Sample
	err  error
}

// NewRecorder writes nothing before the first request.
func NewRecorder(run machine.Run, stepID string) *Recorder {
	return &Recorder{run: run, stepID: stepID}
}

func (r *Recorder) path(name string) string { return r.run.Path("steps", r.stepID, name) }

// Record counts a request that has just ended.
func (r *Recorder) Record(latency time.Duration, failure error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.start.IsZero() {
		r.begin()
	}
	now := time.Since(r.start).Milliseconds()
	if now/1000 != r.open.From/1000 {
		r.closeSecond(now)
	}
	r.open.Requests++
	if failure == nil {
		r.open.Latency = r.open.Latency.With(latency)
		return
	}
	r.open.Failures++
	r.open.FirstTryFailures++
	r.open.CountErrors("error", 1)
	r.open.LastError = text.Clip(failure.Error(), 200)
}

// begin keeps the step's first start in the file that tells faults to go ahead.
func (r *Recorder) begin() {
	r.start = time.Now()
	first, err := disk.WriteOnce(measuringFile(r.run, r.stepID), r.start.Format(time.RFC3339Nano))
	r.err = cmp.Or(err, r.start.UnmarshalText([]byte(first)))
	r.open.From = time.Since(r.start).Milliseconds()
	r.write(series.Sample{Kind: series.Begin, Start: r.start, From: r.open.From, To: r.open.From})
}

// closeSecond writes what has been counted, and the seconds without a request since.
func (r *Recorder) closeSecond(now int64) {
	end := min(now, (r.open.From/1000+1)*1000)
	r.open.Kind, r.open.To = series.Second, end
	r.write(r.open)
	next := max(end, now/1000*1000)
	if next > end {
		r.write(series.Sample{Kind: series.Second, From: end, To: next})
	}
	r.open = series.Sample{From: next}
}

func (r *Recorder) write(sample series.Sample) {
	line, err := json.Marshal(sample)
	r.err = cmp.Or(r.err, err, disk.Append(r.path("series.jsonl"), append(line, '\n')))
}

// Save stores the series so far. It fails for good once a sample could not be written.
func (r *Recorder) Save(ctx context.Context) error {
	r.mu.Lock()
	if !r.start.IsZero() {
		r.closeSecond(time.Since(r.start).Milliseconds())
	}
	err := r.err
	r.mu.Unlock()
	shipper := logship.Shipper{
		Store: r.run.Store, Chunks: r.run.Keys.Series(r.stepID), Cursor: r.path("series-cursor.json"),
		Files: func() map[string]string { return map[string]string{"": r.path("series.jsonl")} },
	}
	return errors.Join(err, shipper.Ship(ctx))
}
