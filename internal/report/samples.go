package report

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"math"
	"sync"

	hdr "github.com/HdrHistogram/hdrhistogram-go"

	"github.com/longhaul-tests/longhaul/internal/series"
	"github.com/longhaul-tests/longhaul/internal/store"
)

// readAhead is how many chunks are fetched at once. A day has 1,440, and S3 is slow to answer each.
const readAhead = 8

// sample is a series.Sample whose histogram stays sparse: a dense one has 184 kB.
type sample struct {
	series.Sample
	Latency sparse `json:"latency"`
}

type sparse struct{ *hdr.PackedHistogram }

// UnmarshalText keeps the counts of a sample whose histogram is damaged.
func (s *sparse) UnmarshalText(text []byte) error {
	if histogram, err := hdr.DecodePacked(text); err == nil {
		s.PackedHistogram = histogram
	}
	return nil
}

// readChunks adds the chunks from first to last, or to the end of the series, to a trace.
// It gives the time that each covers, also for those before an error.
func readChunks(ctx context.Context, s store.Store, chunks store.Chunks, first, last int, into *trace) (covered []span, err error) {
	for ; first <= last; first += readAhead {
		batch := make([]struct {
			samples []sample
			err     error
		}, min(readAhead, last-first+1))
		var reading sync.WaitGroup
		for i := range batch {
			reading.Go(func() { batch[i].samples, batch[i].err = readChunk(ctx, s, chunks.Key(first+i)) })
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
				if into.add(one); one.Kind == series.Second {
					reach = span{min(reach.from, float64(one.From)/1000), max(reach.to, float64(one.To)/1000)}
				}
			}
			covered = append(covered, reach)
		}
	}
	return covered, nil
}

// readChunk skips a line that is no sample, as the collector does: its time shows as unmeasured.
func readChunk(ctx context.Context, s store.Store, key string) ([]sample, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	content, err := s.Get(ctx, key)
	var samples []sample
	for line := range bytes.Lines(content) {
		var one sample
		if json.Unmarshal(line, &one) == nil {
			samples = append(samples, one)
		}
	}
	return samples, err
}
