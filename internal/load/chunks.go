package load

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"

	"github.com/longhaul-tests/longhaul/internal/metrics/series"
	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

const checkpointKind = "checkpoint"

// checkpoint is the last line of a chunk: the sums so far, and where the next chunk starts.
type checkpoint struct {
	Kind   string            `json:"kind"`
	Offset int64             `json:"offset"`
	Total  series.Aggregator `json:"tally"`
	// Nodes is set for a load from several nodes. Total is then up to date only after sumNodes.
	Nodes *series.NodeAggregates `json:"fleet,omitempty"`
	note  string
}

// add folds in a sample. It says whether that was new, and gives the rounds that it ended.
func (c *checkpoint) add(config step.Load, s series.Sample) (isNew bool, ended []result.Round) {
	if c.Nodes == nil && s.Kind != series.Nodes {
		return true, c.Total.Add(config, s)
	}
	if c.Nodes == nil {
		c.Nodes = &series.NodeAggregates{}
	}
	c.Nodes.CutMS = c.Total.CutMS
	return c.Nodes.Add(config, s), nil
}

func (c *checkpoint) sumNodes() {
	if c.Nodes != nil {
		c.Total = c.Nodes.Total()
	}
}

func (c *checkpoint) verdict(config step.Load) (code int, reason string) {
	if c.Nodes != nil {
		return c.Nodes.Verdict(config)
	}
	return c.Total.Verdict(config)
}

// chunks are a load's stored samples, numbered from 1.
type chunks struct {
	store store.Store
	store.Chunks
}

// checkpoint gives the state after a chunk.
func (c chunks) checkpoint(ctx context.Context, chunk int) (checkpoint, error) {
	var point checkpoint
	if chunk == 0 {
		return point, nil
	}
	content, err := c.store.Get(ctx, c.Key(chunk))
	if err != nil {
		return point, err
	}
	content = bytes.TrimSpace(content)
	if err := json.Unmarshal(content[bytes.LastIndexByte(content, '\n')+1:], &point); err != nil {
		return point, &store.Error{Err: fmt.Errorf("%s: %w", c.Key(chunk), err)}
	}
	return point, nil
}

// eachSample visits the samples of the chunks from first to last.
func (c chunks) eachSample(ctx context.Context, first, last int, visit func(series.Sample)) error {
	for chunk := first; chunk <= last; chunk++ {
		err := store.EachLine(ctx, c.store, c.Key(chunk), func(sample series.Sample) {
			if sample.Kind != checkpointKind {
				visit(sample)
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}
