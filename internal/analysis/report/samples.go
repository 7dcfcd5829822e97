package report

import (
	"context"
	"errors"
	"io/fs"
	"math"
	"sync"
	"time"

	hdr "github.com/HdrHistogram/hdrhistogram-go"

	"github.com/longhaul-tests/longhaul/internal/metrics/series"
	"github.com/longhaul-tests/longhaul/internal/store"
)

// readAhead is how many chunks are fetched at once. A day has 1,440, and S3 is slow to answer each.
const readAhead = 8

// sample is a series.Sample whose histogram stays sparse: a dense one has 184 kB.
type sample struct {
	series.Sample
	Latency    string `json:"latency"`
	TTFT       string `json:"ttft"`
	TPOT       string `json:"tpot"`
	Gaps       string `json:"gaps"`
	histograms histograms
}

// histograms has those of one time, in the order of these indexes. Each may be nil.
type histograms [4]*hdr.PackedHistogram

const (
	ofLatency = iota
	ofTTFT
	ofTPOT
	ofGaps
)

// ms is NaN if there is no value.
func (h histograms) ms(of int, percent float64) float64 {
	if h[of] == nil || h[of].TotalCount() == 0 {
		return math.NaN()
	}
	return float64(h[of].ValueAtPercentile(percent)) / 1000
}

// hurryWithin is the time before a deadline from which latencies are left out. Decoding
// them is most of the work, and the counts show an outage without them.
const hurryWithin = plottingTime / 2

// readChunks adds the chunks from first to last, or to the end of the series, to a trace.
// It gives the time that each covers, also for those before an error.
func readChunks(ctx context.Context, s store.Store, chunks store.Chunks, first, last int, into *trace) (covered []span, err error) {
	for ; first <= last; first += readAhead {
		batch := make([]struct {
			samples []sample
			err     error
		}, min(readAhead, last-first+1))
		if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) < hurryWithin && last-first > readAhead {
			into.hurried = true
		}
		var reading sync.WaitGroup
		for i := range batch {
			reading.Go(func() { batch[i].samples, batch[i].err = readChunk(ctx, s, chunks.Key(first+i), !into.hurried) })
		}
		reading.Wait()
		for _, chunk := range batch {
			if errors.Is(chunk.err, fs.ErrNotExist) {
				return covered, nil
			} else if chunk.err != nil {
				return covered, chunk.err
			}
			reach := span{math.Inf(1), 0}
			for _, one := range chunk.samples {
				into.add(one)
				if one.Kind == series.Second {
					reach = span{min(reach.from, float64(one.From)/1000), max(reach.to, float64(one.To)/1000)}
				}
			}
			covered = append(covered, reach)
		}
	}
	return covered, nil
}

// readChunk skips a line that is no sample, as the collector does: its time shows as unmeasured.
func readChunk(ctx context.Context, s store.Store, key string, withLatency bool) ([]sample, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	var samples []sample
	err := store.EachLine(ctx, s, key, func(one sample) {
		for i, encoded := range [...]string{one.Latency, one.TTFT, one.TPOT, one.Gaps} {
			if withLatency && encoded != "" {
				one.histograms[i], _ = hdr.DecodePacked([]byte(encoded)) // A damaged one leaves the counts.
			}
		}
		samples = append(samples, one)
	})
	return samples, err
}
