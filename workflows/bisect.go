package workflows

import (
	"fmt"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
)

// bisectUpToBytes ends a bisect before its history is full: each run adds the shipped files to it.
const bisectUpToBytes = 40 << 20

// bisection is the state of the Bisect workflow.
type bisection struct {
	*runState
	search protocol.Search
}

// bisect finds the first bad value of a param, by one run at a time. An activity
// makes each decision, so the method can change under a bisect that is open.
func bisect(ctx workflow.Context, req protocol.Request) (result.Record, error) {
	plan, err := call(withoutCancel(ctx), protocol.PlanBisect, req, activityOpts{attempt: 5 * time.Minute})
	if err != nil {
		return refuse(ctx, req, err)
	}
	l, err := openGroup(ctx, req, plan)
	if err != nil {
		return refuse(ctx, req, err)
	}
	b := bisection{l, protocol.Search{Param: req.Bisect.Param, Values: req.Bisect.Values, Rules: req.Bisect.Rules}}
	if err = b.find(ctx); err != nil && ctx.Err() != nil {
		err = verdict.New(result.ExitCancelled, "cancelled at "+b.progress)
	}
	return b.end(ctx, err)
}

func (b *bisection) find(ctx workflow.Context) (err error) {
	b.setProgress("looking for stored runs")
	if !b.request.Bisect.Fresh {
		if b.search.Trials, err = call(ctx, protocol.StoredTrials, protocol.StoredTrialsInput{Env: b.env, Request: b.request}, b.onMachine()); err != nil {
			return err
		}
	}
	for {
		if workflow.GetInfo(ctx).GetCurrentHistorySize() > bisectUpToBytes {
			b.search.Rules.MaxRuns = len(b.record.Runs)
		}
		probe, err := call(ctx, protocol.NextProbe, b.search, activityOpts{attempt: time.Minute})
		if err != nil {
			return err
		}
		probe.Bisection.Values = b.search.Values
		b.record.Bisection = &probe.Bisection
		if probe.Done && probe.Code != result.ExitPassed {
			return verdict.New(probe.Code, probe.Reason)
		} else if probe.Done {
			b.record.Bisection.Answer = probe.Reason
			return nil
		}
		trial, err := b.try(ctx, probe)
		if err != nil {
			return err
		}
		b.search.Trials = append(b.search.Trials, trial)
	}
}

// try runs a value, and again as the same run after an infrastructure error.
func (b *bisection) try(ctx workflow.Context, probe protocol.Probe) (protocol.Trial, error) {
	req, number := b.request.OfValue(probe.Next), len(b.record.Runs)+1
	req.Labels = map[string]string{protocol.BisectLabel: b.record.ID}
	for _, name := range workflow.DeterministicKeys(b.request.Labels) {
		req.Labels[name] = b.request.Labels[name]
	}
	in := protocol.TrialInput{Env: b.env, Index: probe.Next, Metric: b.search.Rules.Metric}
	id, name := fmt.Sprintf("%s.%d", b.record.ID, number), b.search.Param+"="+b.search.Values[probe.Next]
	if b.record.Attempt > 1 {
		id = fmt.Sprintf("%s.%d.%d", b.record.ID, b.record.Attempt, number) // The earlier attempts' runs are reused from the store.
	}
	b.record.Runs = append(b.record.Runs, result.Member{
		ID: id, Name: name, Test: b.record.Test, Size: b.record.Size, Status: result.Running, StartedAt: workflow.Now(ctx).UTC(),
	})
	b.setProgress(fmt.Sprintf("run %s: %s", id, probe.Reason))
	for retry := 0; ; retry++ {
		in.Run, in.PerfMetrics = runMember(ctx, id, req)
		in.Run.Name = name
		b.record.Runs[number-1] = in.Run
		if ctx.Err() != nil {
			return protocol.Trial{}, ctx.Err()
		} else if in.Run.Status != result.InfraError || retry == b.request.Bisect.Retries {
			return call(ctx, protocol.ReadTrial, in, b.onMachine())
		}
		b.setProgress(fmt.Sprintf("run %s: %s, again after an infrastructure error: %s", id, name, in.Run.Reason))
		if err := pause(ctx, min(firstRetryPause<<retry, longestRetryPause), "Pause before the next attempt"); err != nil {
			return protocol.Trial{}, err
		}
		req.Retry = &protocol.Retry{}
	}
}
