package generator

import (
	"syscall"
	"time"
)

const (
	// A generator is saturated from when its threads are this busy, until they are less than relieved.
	saturated, relieved = 0.95, 0.8
	gaugeEvery          = 150 * time.Millisecond
)

// gauge finds the times in which the generator is out of CPU.
type gauge struct {
	threads int
	// busy gives the time that the threads have worked so far, added up.
	busy           func() time.Duration
	readAt, worked time.Duration
}

func newGauge(threads int, busy func() time.Duration) *gauge {
	return &gauge{threads: threads, busy: busy, readAt: -FrozenAfter}
}

func (g *gauge) read(now time.Duration, rec *recorder) {
	passed := now - g.readAt
	if passed < gaugeEvery {
		return
	}
	worked := g.busy()
	// The first reading, and one across a freeze, only start the next.
	if passed <= FrozenAfter {
		rec.busy(g.readAt, now, float64(worked-g.worked)/float64(passed)/float64(g.threads))
	}
	g.readAt, g.worked = now, worked
}

// processorTime is what the process has used.
func processorTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // It fails only for wrong arguments.
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// busy takes the share of a stretch of time for which the generator's threads were busy.
func (r *recorder) busy(from, now time.Duration, share float64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.advance(now); share >= saturated {
		r.saturatedAt = min(r.saturatedAt, from)
	} else if share < relieved {
		r.saturatedAt = never
	}
	if r.saturatedAt != never && from < r.end {
		r.open.SaturatedMS += (min(now, r.end) - from).Milliseconds()
	}
}

func (r *recorder) saturatedSince() time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.saturatedAt
}

// skipped counts requests, due from a time on, that an open loop leaves out because
// it is far behind: a burst would not make up for that. If the process was frozen
// meanwhile, the gap accounts for them.
func (r *recorder) skipped(now, due time.Duration, requests int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.advance(now); due >= r.thawedAt && !r.probe {
		r.open.Unsent += max(requests, 0)
	}
}
