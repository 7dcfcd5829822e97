// Package timeseries is the format of what the monitor stores beside the record.
package timeseries

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"time"

	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/result"
)

// OfRole names the series of a role, which at each moment has the value of its largest process.
func OfRole(quantity string, role result.Role) string { return quantity + "." + string(role) }

// Sample is one line of a chunk. A series that it lacks was not measured then.
type Sample struct {
	At     time.Time          `json:"at"`
	Values map[string]float64 `json:"values"`
}

// Point is one value of a trace.
type Point struct {
	At    time.Time `json:"at"`
	Value float64   `json:"value"`
}

// Traces has the course of each leak, by its Growth's Process and then by its Of. Each has a few hundred points at most.
type Traces map[string]map[string][]Point

// Each visits an attempt's samples in order, with one chunk in memory at a time.
func Each(ctx context.Context, s store.Store, keys store.Attempt, visit func(Sample)) error {
	var rest []byte // A chunk may end within a line.
	for chunk := 1; ; chunk++ {
		content, err := s.Get(ctx, keys.ClusterSeries().Key(chunk))
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if err != nil {
			return err
		}
		content = append(rest, content...)
		whole := bytes.LastIndexByte(content, '\n') + 1
		rest = bytes.Clone(content[whole:])
		for line := range bytes.Lines(content[:whole]) {
			var sample Sample
			if json.Unmarshal(line, &sample) == nil { // A crash may have cut one short.
				visit(sample)
			}
		}
	}
}
