package inject

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"time"

	"github.com/longhaul-tests/longhaul/internal/metrics/series"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// requestTimeout is the longest that a load's request can take, or zero if that is not known.
func requestTimeout(plan protocol.Plan, stepID string) time.Duration {
	var config step.Load
	for _, s := range protocol.Leaves(plan.Steps) {
		if s.ID == stepID {
			_ = json.Unmarshal(s.Config, &config) // A team's own kind may have other fields.
		}
	}
	return config.Drain()
}

// ledger charges each second of a load to the faults that were open in it. A fault is open until the cluster
// has recovered, and then for as long as the requests go on failing or waiting and no other fault has begun.
type ledger struct {
	// faults are in the order of their times, and those before closed can cost nothing more.
	faults []result.Fault
	closed int
	// timeout is the load's. A request that runs into it is the cost of the fault that was open when it was sent.
	timeout time.Duration
	start   time.Time
	// last are the faults that the latest second was charged to.
	last []int
}

func addCosts(ctx context.Context, s store.Store, chunks store.Chunks, faults []result.Fault, timeout time.Duration) error {
	type counts struct {
		series.Sample
		// The histograms are not needed, and slow to decode.
		Latency json.RawMessage `json:"latency"`
		TTFT    json.RawMessage `json:"ttft"`
		TPOT    json.RawMessage `json:"tpot"`
		Gaps    json.RawMessage `json:"gaps"`
	}
	l := ledger{faults: faults, timeout: timeout}
	for chunk := 1; ; chunk++ {
		if err := store.EachLine(ctx, s, chunks.Key(chunk), func(c counts) { l.charge(c.Sample) }); errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func (l *ledger) charge(sample series.Sample) {
	if sample.Kind == series.Begin {
		l.start = sample.Start
	}
	// A probe sees too few of the requests to count them.
	if sample.Kind != series.Second || sample.Probe {
		return
	}
	from, to := l.start.Add(time.Duration(sample.From)*time.Millisecond), l.start.Add(time.Duration(sample.To)*time.Millisecond)
	for l.closed < len(l.faults) && recoveredBy(l.faults[l.closed], from.Add(-l.timeout)) {
		l.closed++
	}
	open := l.openIn(from, to)
	troubled := sample.Failures+sample.FirstTryFailures > 0 || sample.WaitingMS > series.ShortestOutage.Milliseconds()
	if len(open) > 0 || !troubled {
		l.last = open
	}
	for _, i := range l.last {
		add(&l.faults[i].FailedRequests, sample.Failures)
		add(&l.faults[i].FirstTryFailures, sample.FirstTryFailures)
	}
	if late := sample.Errors[series.CauseTimeout]; len(l.last) == 0 && late > 0 {
		for _, i := range l.openIn(from.Add(-l.timeout), to.Add(-l.timeout)) {
			add(&l.faults[i].FailedRequests, late)
			add(&l.faults[i].FirstTryFailures, late)
		}
	}
}

func (l *ledger) openIn(from, to time.Time) (open []int) {
	for i := l.closed; i < len(l.faults) && l.faults[i].At.Before(to); i++ {
		if !recoveredBy(l.faults[i], from) {
			open = append(open, i)
		}
	}
	return open
}

// recoveredBy is never true of a fault that the cluster did not recover from.
func recoveredBy(f result.Fault, at time.Time) bool {
	return f.RecoveredAfterS != nil && at.Sub(f.At).Seconds() >= *f.RecoveredAfterS
}

func add(sum **int64, n int64) {
	if *sum == nil {
		*sum = new(int64)
	}
	**sum += n
}
