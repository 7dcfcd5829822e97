package workflows

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/longhaul-tests/longhaul/internal/base/text"
	"github.com/longhaul-tests/longhaul/internal/metrics/capacity"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

const (
	drainProbe  = 2 * time.Second
	drainWithin = 5 * time.Minute
	// mostUnmeasured trials in a row may be lost with their generator.
	mostUnmeasured = 3
)

// capacityState is all that a search needs to go on.
type capacityState struct {
	Trials []result.Trial `json:"trials"`
	// Loads counts those that have ended. Each has an id of its own, and so survives a crash as any load does.
	Loads      int `json:"loads"`
	Unmeasured int `json:"unmeasured"`
	// DrainingSince is set from a trial that failed until the service has drained.
	DrainingSince time.Time `json:"draining_since,omitzero"`
}

type capacitySearch struct {
	step.Handle
	config step.Capacity
	capacityState
}

func findCapacity(ctx workflow.Context, h step.Handle, config step.Capacity) (step.Output, error) {
	s := &capacitySearch{Handle: h, config: config}
	err := h.Resume(&s.capacityState)
	for err == nil {
		rate, bounds := capacity.Search{From: config.From, To: config.To, Precision: config.Precision, Trials: s.Trials}.Next()
		switch {
		case !s.DrainingSince.IsZero():
			err = s.awaitDrain(ctx)
		case rate == 0:
			return s.conclude(bounds)
		case len(s.Trials) == step.MostTrials:
			err = verdict.Newf(result.ExitUnmeasured, "%d trials did not settle on a rate: lengthen the trial, or raise the precision", step.MostTrials)
		default:
			err = s.try(ctx, rate)
			h.ReportNow(ctx, s.output())
		}
	}
	return s.output(), err
}

func (s *capacitySearch) output() step.Output {
	return step.Output{Metrics: map[string]any{"trials": len(s.Trials)}, Trials: s.Trials}
}

func (s *capacitySearch) conclude(b capacity.Bounds) (step.Output, error) {
	out := s.output()
	switch {
	case b.Fails > 0 && b.Failure.Inconclusive:
		return out, verdict.Newf(result.ExitUnmeasured, "the generator reached its limit at %s requests a second, before the service did: %s", text.Number(b.Fails), b.Failure.Reason)
	case b.Holds == 0:
		return out, step.Failed("it does not hold even at %s requests a second: %s", text.Number(b.Fails), b.Failure.Reason)
	case b.Fails == 0:
		out.Note = "it holds at the highest rate that was to be tried, so the service may take more"
	}
	out.Metrics["max_rate"] = b.Holds
	out.PerfMetrics = []result.PerfMetric{{Name: s.ID() + "_max_rate", Value: b.Holds, Type: result.Throughput}}
	return out, nil
}

// send gives the metrics of one load, and the reason if the service has failed it. They are nil if it was not measured.
func (s *capacitySearch) send(ctx workflow.Context, config step.Load) (metrics map[string]float64, failure string, _ error) {
	out, err := load(ctx, trialHandle{s.Handle, s.capacityState}, config)
	code, reason := verdict.Of(err)
	switch {
	case err != nil && (ctx.Err() != nil || workflow.IsContinueAsNewError(err)):
		return nil, "", err
	case code == result.ExitUnmeasured && s.Unmeasured < mostUnmeasured:
		s.Loads, s.Unmeasured = s.Loads+1, s.Unmeasured+1
		return nil, "", nil
	case code != 0 && code != result.ExitStepFailed:
		return nil, "", err
	}
	s.Loads, s.Unmeasured, metrics = s.Loads+1, 0, map[string]float64{}
	for _, name := range workflow.DeterministicKeys(out.Metrics) {
		metrics[name], _ = out.Metrics[name].(float64)
	}
	return metrics, reason, nil
}

func (s *capacitySearch) try(ctx workflow.Context, rate float64) error {
	config := s.config.At(rate)
	metrics, failure, err := s.send(ctx, config)
	if metrics == nil {
		return err
	}
	trial := result.Trial{Rate: rate, Reason: failure, Metrics: metrics}
	if failure == "" {
		trial, err = call(ctx, protocol.JudgeTrial, protocol.CapacityTrial{Config: s.config, Trial: trial}, activityOpts{attempt: time.Minute})
		if err != nil {
			return err
		}
	}
	if held := s.held(); !trial.Holds && len(held) > 0 {
		s.DrainingSince = workflow.Now(ctx)
		// A request's wait for a connection is part of its latency.
		if pool := cmp.Or(config.Connections, step.DefaultPool); rate*held[len(held)-1].Metrics["latency_p50_ms"]/1000 >= 0.9*float64(pool) {
			trial.Inconclusive, trial.Reason = true, fmt.Sprintf("at the usual latency, that takes all of its %d connections", pool)
		}
	}
	s.Trials = append(s.Trials, trial)
	return nil
}

func (s *capacitySearch) held() []result.Trial {
	return slices.DeleteFunc(slices.Clone(s.Trials), func(t result.Trial) bool { return !t.Holds })
}

// awaitDrain sends a short load at the lowest rate. A service still works off requests that have timed out.
func (s *capacitySearch) awaitDrain(ctx workflow.Context) error {
	config := s.config.At(s.config.From)
	usual, slack := s.held()[0].Metrics, 20.0
	config.Duration = step.Duration(max(drainProbe, time.Duration(usual["latency_p99_ms"])*time.Millisecond)) // A stream must have time to end.
	config.Skip, config.Disconnect, config.Arrivals, config.Seed = 0, 0, "", 0
	metrics, failure, err := s.send(ctx, config)
	switch {
	case metrics == nil:
		return err
	case failure == "" && metrics["availability"] >= 0.9*usual["availability"] && metrics["latency_p50_ms"] <= 2*usual["latency_p99_ms"]+slack:
		s.DrainingSince = time.Time{}
	case workflow.Now(ctx).Sub(s.DrainingSince) > drainWithin:
		return step.Failed("the service has not recovered %s after a trial at %s requests a second", step.Duration(drainWithin), text.Number(s.Trials[len(s.Trials)-1].Rate))
	default:
		return workflow.Sleep(ctx, drainProbe)
	}
	return nil
}

// trialHandle makes one load of a search look like a step. After a new history, that load is collected again from its start.
type trialHandle struct {
	step.Handle
	state capacityState
}

func (t trialHandle) ID() string                         { return fmt.Sprint(t.Handle.ID(), "-load-", t.state.Loads+1) }
func (trialHandle) Finishing() bool                      { return false }
func (trialHandle) Resume(any) error                     { return nil }
func (trialHandle) Report(workflow.Context, step.Output) {}

func (t trialHandle) ContinueAsNew(ctx workflow.Context, _ any) error {
	return t.Handle.ContinueAsNew(ctx, t.state)
}
