package load

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"strings"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/load/driver"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/metrics/series"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/store"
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

// collector builds one chunk.
type collector struct {
	run        machine.Run
	stepID     string
	config     step.Load
	stored     chunks
	folder     driver.Folder
	generators *generators
	checkpoint
	chunk bytes.Buffer
	// recent holds the last seconds, for the live figures.
	recent []series.Sample
}

// Collect keeps a generator running and stores the next chunk of its samples.
// The chunk that is stored first decides where the next begins, so a second
// call, even at the same time, returns the same figures and counts nothing twice.
func Collect(ctx context.Context, host machine.Host, in protocol.CollectInput) (protocol.Collected, error) {
	run, err := host.Open(in.Env)
	if err != nil {
		return protocol.Collected{}, err
	}
	dir, err := run.StepDir(in.StepID)
	if err != nil {
		return protocol.Collected{}, err
	}
	c := &collector{run: run, stepID: in.StepID, config: in.Config, stored: chunks{run.Store, run.Keys.Series(in.StepID)}}
	c.folder = driver.At(dir)
	if c.generators, err = newGenerators(host, run, in.StepID, in.Config, c.folder); err != nil {
		return protocol.Collected{}, err
	}

	stored, err := c.stored.checkpoint(ctx, in.Chunk)
	if errors.Is(err, fs.ErrNotExist) {
		if err = c.build(ctx, in.Chunk); err == nil {
			stored, err = c.stored.checkpoint(ctx, in.Chunk)
		}
	}
	// Only the end must wait for the log: before that, the next call ships what this one could not.
	shipErr := c.ship(ctx)
	if err != nil || shipErr != nil && stored.Total.Ended {
		return protocol.Collected{}, cmp.Or(err, shipErr)
	}
	if stored.Total.Ended {
		if stored, err = c.cutBack(ctx, stored, in.Chunk); err != nil {
			return protocol.Collected{}, err
		}
	}
	collected := summarize(in.StepID, in.Config, stored)
	// A request to stop that came before the last reply may have cut off those in flight.
	if stop, asked := c.folder.StopRequested(); asked && stop.At.Sub(stored.Total.Start).Milliseconds() < stored.Total.ReachedMS {
		collected.Complete = false
	}
	if stored.Nodes != nil && run.Cluster == protocol.KindLocal && strings.HasPrefix(string(in.Config.URL), "/") {
		const shared = "the proxies of a local cluster share one port, so these figures are per generator, not per proxy"
		collected.Output.Note = joinNotes(shared, collected.Output.Note)
	}
	err = joinSegments(run, in.StepID, in.Config, stored.Total, &collected.Output)
	return collected, err
}

// ship saves the load's log, and the tool's history.
func (c *collector) ship(ctx context.Context) error {
	history := c.run.StepLog(c.stepID, c.folder.History())
	history.Chunks, history.Cursor = c.run.Keys.History(c.stepID), c.folder.History()+".cursor"
	return cmp.Or(c.run.StepLog(c.stepID, c.folder.Log()).Ship(ctx), history.Ship(ctx))
}

func (c *collector) build(ctx context.Context, chunk int) (err error) {
	if c.checkpoint, err = c.stored.checkpoint(ctx, chunk-1); errors.Is(err, fs.ErrNotExist) {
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
		if err == nil && (c.Total.Window.MeasuredMS > 0 || c.Total.Ended) {
			_, err = disk.WriteOnce(measuringFile(c.run, c.stepID), "")
		}
		if err != nil || c.Total.Ended {
			return true, err
		}
		if c.Offset > before || len(c.recent) == 0 {
			c.showLive(ctx)
		}
		if code, _ := c.verdict(c.config); code != 0 {
			if err := c.folder.RequestStop(protocol.AbortGrace(c.config)); err != nil {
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
	c.Kind = checkpointKind
	if err := json.NewEncoder(&c.chunk).Encode(c.checkpoint); err != nil {
		return err
	}
	return store.Put(ctx, c.run.Store, c.stored.Key(chunk), c.chunk.Bytes())
}

// readSamples folds in the whole lines after the offset, and saves each round that ends.
func (c *collector) readSamples(ctx context.Context) (roundEnded bool, err error) {
	content, err := disk.ReadRange(c.folder.Samples(), c.Offset, maxChunkSize)
	if err != nil {
		return false, err
	}
	content = content[:bytes.LastIndexByte(content, '\n')+1]
	c.Offset += int64(len(content))
	for line := range bytes.Lines(content) {
		var sample series.Sample
		// A line that a killed generator left half written counts as unmeasured.
		if c.Total.Ended || json.Unmarshal(line, &sample) != nil {
			continue
		}
		isNew, rounds := c.add(c.config, sample)
		if !isNew {
			continue
		}
		c.chunk.Write(line)
		if sample.Kind == series.Second && !sample.Drain {
			c.recent = append(c.recent[max(len(c.recent)-4, 0):], sample)
		}
		for _, round := range rounds {
			roundEnded = true
			if err := store.PutJSON(ctx, c.run.Store, c.run.Keys.Rounds(c.stepID).Key(round.Index), round); err != nil {
				return false, err
			}
		}
	}
	if len(content) > 0 {
		c.sumNodes()
	}
	return roundEnded, nil
}

func (c *collector) showLive(ctx context.Context) {
	if len(c.recent) == 0 {
		if c.Total.Start.IsZero() {
			machine.Show(ctx, protocol.Live{Message: disk.LastLine(c.generators.latest.Process.Output())})
		}
		return
	}
	window := &c.Total.Window
	live := &protocol.LiveLoad{ElapsedS: float64(c.Total.HorizonMS) / 1000, Requests: window.Requests, Failures: window.Failures}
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
	if c.Nodes != nil {
		live.Rate *= float64(len(c.Nodes.Members))
	}
	machine.Show(ctx, protocol.Live{Load: live})
}

func summarize(stepID string, config step.Load, point checkpoint) protocol.Collected {
	total := &point.Total
	collected := protocol.Collected{Ended: total.Ended, Output: step.Output{
		Metrics: total.AllMetrics(config), Errors: total.Window.Errors, ErrorExamples: map[string]string{}, Rounds: total.Rounds,
	}}
	for cause := range total.Window.Errors {
		if example, ok := total.Examples[cause]; ok {
			collected.Output.ErrorExamples[cause] = example
		}
	}
	if total.Ended {
		collected.Output.EndedAt = total.Start.Add(time.Duration(total.ReachedMS) * time.Millisecond)
	}
	collected.Code, collected.Reason = point.verdict(config)
	planned, isPlanned := series.Planned(config)
	collected.Complete = total.Ended && isPlanned && total.HorizonMS >= planned.Milliseconds()

	metrics := total.Metrics(config)
	collected.Output.Note = joinNotes(point.note, series.Bottleneck(metrics))
	if point.Nodes != nil {
		collected.Output.Nodes, metrics["start_skew_s"] = point.Nodes.Results(config)
		metrics["nodes"] = float64(len(collected.Output.Nodes))
	}
	for name, value := range metrics {
		collected.Output.Metrics[name] = value
	}
	for _, perf := range []result.PerfMetric{
		{Name: "throughput", Type: result.Throughput},
		{Name: "latency_p50_ms", Type: result.Latency},
		{Name: "latency_p99_ms", Type: result.Latency},
		{Name: "tokens_per_s", Type: result.Throughput},
		{Name: "goodput", Type: result.Throughput},
		{Name: "ttft_p50_ms", Type: result.Latency},
		{Name: "ttft_p99_ms", Type: result.Latency},
		{Name: "tpot_p50_ms", Type: result.Latency},
		{Name: "tpot_p99_ms", Type: result.Latency},
	} {
		if value, ok := metrics[perf.Name]; ok {
			perf.Name, perf.Value = stepID+"_"+perf.Name, value
			collected.Output.PerfMetrics = append(collected.Output.PerfMetrics, perf)
		}
	}
	return collected
}
