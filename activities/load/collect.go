package load

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/longhaul-tests/longhaul/internal/disk"
	"github.com/longhaul-tests/longhaul/internal/generator"
	"github.com/longhaul-tests/longhaul/internal/host"
	"github.com/longhaul-tests/longhaul/internal/poll"
	"github.com/longhaul-tests/longhaul/internal/request"
	"github.com/longhaul-tests/longhaul/internal/series"
	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/internal/wire"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

const (
	lookEvery = 250 * time.Millisecond
	// Chunks start short, so that figures are saved early, and grow to longestChunk.
	firstChunk   = 5 * time.Second
	longestChunk = time.Minute
	maxChunkSize = 1 << 20
)

// checkpoint is the last line of a chunk: where the next one starts.
type checkpoint struct {
	Kind   string       `json:"kind"`
	Offset int64        `json:"offset"`
	Tally  series.Tally `json:"tally"`
}

// collector builds one chunk.
type collector struct {
	run        host.Run
	stepID     string
	config     step.Load
	generators *generators
	checkpoint
	chunk bytes.Buffer
	// recent holds the last seconds, for the live figures.
	recent []series.Sample
}

// collect keeps a generator running and stores the next chunk of its samples.
// The chunk that is stored first decides where the next begins, so a second
// call, even at the same time, returns the same figures and counts nothing twice.
func (a activities) collect(ctx context.Context, in wire.CollectInput) (wire.Collected, error) {
	run, err := a.host.Open(in.Env)
	if err != nil {
		return wire.Collected{}, err
	}
	// The relay of a load on pods knows the address that holds there.
	if in.Config.On != "pod" {
		request.Locate(&in.Config.Request, in.Env)
	}
	dir, err := run.StepDir(in.StepID)
	if err != nil {
		return wire.Collected{}, err
	}
	c := &collector{run: run, stepID: in.StepID, config: in.Config}
	c.generators = &generators{host: a.host, run: run, stepID: in.StepID, config: in.Config, folder: generator.Folder(dir)}

	stored, err := c.readCheckpoint(ctx, in.Chunk)
	if errors.Is(err, fs.ErrNotExist) {
		if err = c.build(ctx, in.Chunk); err == nil {
			stored, err = c.readCheckpoint(ctx, in.Chunk)
		}
	}
	// Only the end must wait for the log: before that, the next call ships what this one could not.
	if shipErr := c.ship(ctx); err != nil || shipErr != nil && stored.Tally.Ended {
		return wire.Collected{}, cmp.Or(err, shipErr)
	}
	return summarize(in.StepID, in.Config, &stored.Tally), nil
}

// ship saves the load's log, and Locust's history.
func (c *collector) ship(ctx context.Context) error {
	folder := c.generators.folder
	history := c.run.StepLog(c.stepID, folder.History())
	history.Chunks, history.Cursor = c.run.Keys.History(c.stepID), folder.History()+".cursor"
	return cmp.Or(c.run.StepLog(c.stepID, folder.Log()).Ship(ctx), history.Ship(ctx))
}

func (c *collector) readCheckpoint(ctx context.Context, chunk int) (checkpoint, error) {
	var point checkpoint
	if chunk == 0 {
		return point, nil
	}
	key := c.run.Keys.Series(c.stepID).Key(chunk)
	content, err := c.run.Store.Get(ctx, key)
	if err != nil {
		return point, err
	}
	content = bytes.TrimSpace(content)
	if err := json.Unmarshal(content[bytes.LastIndexByte(content, '\n')+1:], &point); err != nil {
		return point, &store.Error{Err: fmt.Errorf("%s: %w", key, err)}
	}
	return point, nil
}

func (c *collector) build(ctx context.Context, chunk int) (err error) {
	if c.checkpoint, err = c.readCheckpoint(ctx, chunk-1); errors.Is(err, fs.ErrNotExist) {
		return &store.Error{Err: err}
	} else if err != nil {
		return err
	}
	closeAt := time.Now().Add(min(time.Duration(chunk)*firstChunk, longestChunk))
	err = poll.Until(ctx, lookEvery, func() (bool, error) {
		// Looking first means that all which a dead generator wrote is read below.
		if err := c.generators.look(); err != nil {
			return false, err
		}
		before := c.Offset
		roundEnded, err := c.readSamples(ctx)
		if err == nil && (c.Tally.Window.MeasuredMS > 0 || c.Tally.Ended) {
			_, err = disk.Settle(measuringFile(c.run, c.stepID), "")
		}
		if err != nil || c.Tally.Ended {
			return true, err
		}
		c.showLive(ctx)
		if code, _ := c.Tally.Verdict(c.config); code != 0 {
			if err := c.generators.folder.Finish(wire.AbortGrace(c.config)); err != nil {
				return false, err
			}
		}
		if err := c.generators.keepOneRunning(ctx, c.Offset > before); err != nil {
			return false, err
		}
		// An empty chunk keeps the activity within its time while a load's pods start.
		overdue := time.Now().After(closeAt) && c.chunk.Len() > 0 || time.Since(closeAt) > longestChunk
		return roundEnded || overdue || c.chunk.Len() >= maxChunkSize/2, nil
	})
	if err != nil {
		return err
	}
	c.Kind = "checkpoint"
	if err := json.NewEncoder(&c.chunk).Encode(c.checkpoint); err != nil {
		return err
	}
	return store.Put(ctx, c.run.Store, c.run.Keys.Series(c.stepID).Key(chunk), c.chunk.Bytes())
}

// readSamples folds in the whole lines after the offset, and saves each round that ends.
func (c *collector) readSamples(ctx context.Context) (roundEnded bool, err error) {
	content, err := disk.ReadRange(c.generators.folder.Samples(), c.Offset, maxChunkSize)
	if err != nil {
		return false, err
	}
	content = content[:bytes.LastIndexByte(content, '\n')+1]
	c.Offset += int64(len(content))
	for line := range bytes.Lines(content) {
		var sample series.Sample
		// A line that a killed generator left half written counts as unmeasured.
		if c.Tally.Ended || json.Unmarshal(line, &sample) != nil {
			continue
		}
		c.chunk.Write(line)
		if sample.Kind == series.Second && !sample.Drain {
			c.recent = append(c.recent[max(len(c.recent)-4, 0):], sample)
		}
		for _, round := range c.Tally.Add(c.config, sample) {
			roundEnded = true
			if err := store.PutJSON(ctx, c.run.Store, c.run.Keys.Rounds(c.stepID).Key(round.Index), round); err != nil {
				return false, err
			}
		}
	}
	return roundEnded, nil
}

func (c *collector) showLive(ctx context.Context) {
	if len(c.recent) == 0 {
		if c.Tally.Start.IsZero() {
			host.Show(ctx, wire.Live{Message: disk.LastLine(c.generators.process(c.generators.latest).Output())})
		}
		return
	}
	live := &wire.LiveLoad{ElapsedS: float64(c.Tally.HorizonMS) / 1000, Requests: c.Tally.Window.Requests, Failures: c.Tally.Window.Failures}
	if planned, ok := series.Planned(c.config); ok {
		live.PlannedS = planned.Seconds()
	}
	latency := series.NewHistogram()
	var requests, ms int64
	for _, s := range c.recent {
		latency.Merge(s.Latency)
		requests, ms, live.Probe = requests+s.Requests, ms+s.To-s.From, s.Probe
	}
	live.Rate, live.P99MS = float64(requests)*1000/float64(max(ms, 1)), latency.PercentileMS(99)
	host.Show(ctx, wire.Live{Load: live})
}

func summarize(stepID string, config step.Load, tally *series.Tally) wire.Collected {
	collected := wire.Collected{Ended: tally.Ended, Output: step.Output{Metrics: map[string]any{}, Errors: tally.Window.Errors, Rounds: tally.Rounds}}
	collected.Code, collected.Reason = tally.Verdict(config)
	planned, isPlanned := series.Planned(config)
	collected.Complete = tally.Ended && isPlanned && tally.HorizonMS >= planned.Milliseconds()

	metrics := tally.Metrics(config)
	for name, value := range metrics {
		collected.Output.Metrics[name] = value
	}
	for _, perf := range []result.PerfMetric{
		{Name: "throughput", Type: result.Throughput},
		{Name: "latency_p50_ms", Type: result.Latency},
		{Name: "latency_p99_ms", Type: result.Latency},
	} {
		if value, ok := metrics[perf.Name]; ok {
			perf.Name, perf.Value = stepID+"_"+perf.Name, value
			collected.Output.PerfMetrics = append(collected.Output.PerfMetrics, perf)
		}
	}
	return collected
}

// stop closes the load's window; collect then sees the end. A second call does
// no more than shorten the grace.
func (a activities) stop(_ context.Context, in wire.StopInput) (wire.None, error) {
	run, err := a.host.Open(in.Env)
	if err != nil {
		return wire.None{}, err
	}
	dir, err := run.StepDir(in.StepID)
	if err == nil {
		err = generator.Folder(dir).Finish(in.Grace)
	}
	return wire.None{}, err
}

// measuringFile exists once a load's window has begun.
func measuringFile(run host.Run, stepID string) string { return run.Path("steps", stepID, "measuring") }

// awaitMeasuring returns when each load that the kills are to follow is being measured. It only reads.
func (a activities) awaitMeasuring(ctx context.Context, in wire.Call[step.KillPods]) (wire.None, error) {
	run, err := a.host.Open(in.Env)
	for _, id := range in.Config.After {
		if err == nil {
			host.Show(ctx, wire.Live{Message: "waiting until " + id + " is being measured"})
			err = poll.Until(ctx, lookEvery, func() (bool, error) { return disk.Exists(measuringFile(run, id)), nil })
		}
	}
	return wire.None{}, err
}
