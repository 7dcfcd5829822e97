package main

import (
	"fmt"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/protocol"
)

// awaitWatching returns once a soak's collector has sent a heartbeat after a time.
func (b *bench) awaitWatching(s *standing, id string, after time.Time) {
	b.until("the load is watched", 20*time.Millisecond, func() bool {
		description, err := s.runs.Client.DescribeWorkflow(b.ctx, protocol.StepWorkflowID(id, 1, "load"), "")
		if err != nil {
			return false
		}
		for _, pending := range description.RawResponse.GetPendingActivities() {
			beat := pending.GetLastHeartbeatTime().AsTime()
			// The start of an attempt counts as a heartbeat too, but brings no figures.
			if beat.After(after) && beat.After(pending.GetLastStartedTime().AsTime()) {
				return true
			}
		}
		return false
	})
}

func (b *bench) restart() []line {
	s, id, end := b.startSoak()
	defer end()
	measured := b.alternate(func() figures {
		// The kill follows a heartbeat at once, which is the worst case.
		b.awaitWatching(s, id, time.Now())
		s.worker.kill()
		b.startWorker(s)
		b.awaitWatching(s, id, s.worker.began.Add(50*time.Millisecond))
		return figures{"seconds": time.Since(s.worker.began).Seconds()}
	})
	seconds := measured[0].median("seconds")
	return []line{{
		what: "from the restart of a killed worker to its first figures", ours: fmt.Sprintf("%.1f s", seconds),
		result: fmt.Sprintf("%.1f s at most", measured[0].most("seconds")), goal: "≤ 5 s", holds: seconds <= 5,
	}}
}

// watched measures the worker of a soak in stretches, once that has settled.
func (b *bench) watched(settle, stretch time.Duration) series {
	s, id, end := b.startSoak()
	defer end()
	b.awaitWatching(s, id, time.Now())
	poll.Sleep(b.ctx, settle)
	measured := b.alternate(func() figures {
		began, cpu, memory := time.Now(), cpuSecondsOf(s.worker.Process.Pid), 0.0
		for time.Since(began) < stretch && poll.Sleep(b.ctx, time.Second) {
			memory = max(memory, memoryMBOf(s.worker.Process.Pid, "RssAnon"))
		}
		check(b.ctx.Err())
		return figures{"percent": 100 * (cpuSecondsOf(s.worker.Process.Pid) - cpu) / time.Since(began).Seconds(), "mb": memory}
	})
	b.awaitWatching(s, id, time.Now())
	return measured[0]
}

func shareOfACore(s series) line {
	percent := s.median("percent")
	return line{
		what: "a worker that watches a soak: share of a core", ours: fmt.Sprintf("%.2f%%", percent),
		result: fmt.Sprintf("%.2f%% at most", s.most("percent")), goal: "< 1%", holds: percent < 1,
	}
}

func (b *bench) watch() []line {
	return []line{shareOfACore(b.watched(15*time.Second, 10*time.Second))}
}

// longWatch is long enough for the worker's heap to have settled.
func (b *bench) longWatch() []line {
	measured := b.watched(10*time.Minute, 10*time.Minute)
	return []line{
		shareOfACore(measured),
		flat("its own memory in the last ten minutes", "minutes 10 to 20", measured[0]["mb"], measured[len(measured)-1]["mb"]),
	}
}
