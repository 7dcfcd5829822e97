package load

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/load/generator"
	"github.com/longhaul-tests/longhaul/internal/load/request"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/metrics/series"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/step"
)

const (
	lookEvery = 250 * time.Millisecond
	// Chunks start short, so that figures are saved early, and grow to longestChunk.
	firstChunk   = 5 * time.Second
	longestChunk = time.Minute
	maxChunkSize = 1 << 20
)

const checkpointKind = "checkpoint"

// checkpoint is the last line of a chunk: where the next one starts.
type checkpoint struct {
	Kind   string       `json:"kind"`
	Offset int64        `json:"offset"`
	Tally  series.Tally `json:"tally"`
	// Fleet is set for a load from several nodes, and Tally is then its total.
	Fleet *series.Fleet `json:"fleet,omitempty"`
	note  string
}

func (c checkpoint) verdict(config step.Load) (code int, reason string) {
	if c.Fleet != nil {
		return c.Fleet.Verdict(config)
	}
	return c.Tally.Verdict(config)
}

// collector builds one chunk.
type collector struct {
	run        machine.Run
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
func (a activities) collect(ctx context.Context, in protocol.CollectInput) (protocol.Collected, error) {
	run, err := a.host.Open(in.Env)
	if err != nil {
		return protocol.Collected{}, err
	}
	// A relay knows the address that holds where its generators run.
	if in.Config.On == "worker" {
		request.Locate(&in.Config.Request, in.Env)
	}
	dir, err := run.StepDir(in.StepID)
	if err != nil {
		return protocol.Collected{}, err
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
		return protocol.Collected{}, cmp.Or(err, shipErr)
	}
	if stored.Tally.Ended {
		if stored, err = c.cutBack(ctx, stored, in.Chunk); err != nil {
			return protocol.Collected{}, err
		}
	}
	collected := summarize(in.StepID, in.Config, stored)
	// A request to stop that came before the last reply may have cut off those in flight.
	if asked := c.generators.folder.FinishAskedAt(); !asked.IsZero() && asked.Sub(stored.Tally.Start).Milliseconds() < stored.Tally.ReachedMS {
		collected.Complete = false
	}
	if stored.Fleet != nil && disk.Exists(run.LocalToken()) && strings.HasPrefix(string(in.Config.URL), "/") {
		const shared = "the proxies of a local cluster share one port, so these figures are per generator, not per proxy"
		collected.Output.Note = joinNotes(shared, collected.Output.Note)
	}
	err = joinSegments(run, in.StepID, in.Config, stored.Tally, &collected.Output)
	return collected, err
}

// ship saves the load's log, and Locust's history.
func (c *collector) ship(ctx context.Context) error {
	folder := c.generators.folder
	history := c.run.StepLog(c.stepID, folder.History())
	history.Chunks, history.Cursor = c.run.Keys.History(c.stepID), folder.History()+".cursor"
	return cmp.Or(c.run.StepLog(c.stepID, folder.Log()).Ship(ctx), history.Ship(ctx))
}

func (c *collector) readCheckpoint(ctx context.Context, chunk int) (checkpoint, error) {
	return readCheckpoint(ctx, c.run.Store, c.run.Keys.Series(c.stepID), chunk)
}

func readCheckpoint(ctx context.Context, s store.Store, chunks store.Chunks, chunk int) (checkpoint, error) {
	var point checkpoint
	if chunk == 0 {
		return point, nil
	}
	key := chunks.Key(chunk)
	content, err := s.Get(ctx, key)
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
	if c.config.On == "every_node" && c.Fleet == nil {
		c.Fleet = &series.Fleet{}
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
		if c.Offset > before || len(c.recent) == 0 {
			c.showLive(ctx)
		}
		if code, _ := c.verdict(c.config); code != 0 {
			if err := c.generators.folder.Finish(protocol.AbortGrace(c.config)); err != nil {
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
		if c.Tally.Ended || json.Unmarshal(line, &sample) != nil || c.Fleet != nil && !c.Fleet.Add(c.config, sample) {
			continue
		}
		c.chunk.Write(line)
		if sample.Kind == series.Second && !sample.Drain {
			c.recent = append(c.recent[max(len(c.recent)-4, 0):], sample)
		}
		if c.Fleet != nil {
			continue
		}
		for _, round := range c.Tally.Add(c.config, sample) {
			roundEnded = true
			if err := store.PutJSON(ctx, c.run.Store, c.run.Keys.Rounds(c.stepID).Key(round.Index), round); err != nil {
				return false, err
			}
		}
	}
	if c.Fleet != nil && len(content) > 0 {
		c.Tally = c.Fleet.Total()
	}
	return roundEnded, nil
}

// stop closes the load's window; collect then sees the end. A second call does
// no more than shorten the grace.
func (a activities) stop(_ context.Context, in protocol.StopInput) (protocol.None, error) {
	run, err := a.host.Open(in.Env)
	if err != nil {
		return protocol.None{}, err
	}
	dir, err := run.StepDir(in.StepID)
	if err == nil && !in.At.IsZero() {
		err = disk.WriteJSON(dueEndFile(run, in.StepID), in.At)
	}
	if err == nil {
		err = generator.Folder(dir).Finish(in.Grace)
	}
	return protocol.None{}, err
}

// measuringFile exists once a load's window has begun.
func measuringFile(run machine.Run, stepID string) string {
	return run.Path("steps", stepID, "measuring")
}

// awaitMeasuring returns when each load that the kills are to follow is being measured. It only reads.
func (a activities) awaitMeasuring(ctx context.Context, in protocol.Call[step.KillPods]) (protocol.None, error) {
	run, err := a.host.Open(in.Env)
	for _, id := range in.Config.After {
		if err == nil {
			machine.Show(ctx, protocol.Live{Message: "waiting until " + id + " is being measured"})
			err = poll.Until(ctx, lookEvery, func() (bool, error) { return disk.Exists(measuringFile(run, id)), nil })
		}
	}
	return protocol.None{}, err
}
