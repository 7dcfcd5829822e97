// Package compare has the activities that compare a run with earlier ones, and those of a bisect.
package compare

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/longhaul-tests/longhaul/catalog"
	"github.com/longhaul-tests/longhaul/internal/analysis/bisect"
	"github.com/longhaul-tests/longhaul/internal/analysis/compare"
	"github.com/longhaul-tests/longhaul/internal/base/suggest"
	"github.com/longhaul-tests/longhaul/internal/base/text"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// Register adds the activities to the worker of the shared queue, and to the machine's.
func Register(shared, own machine.Registry, h machine.Host, kinds *step.Registry) {
	machine.Register(own, protocol.JudgeRegression, machine.RetryStore(judge))
	machine.Register(shared, protocol.PlanBisect, bisector{h, kinds}.plan)
	machine.Register(shared, protocol.NextProbe, func(_ context.Context, in protocol.Search) (protocol.Probe, error) { return bisect.Next(in), nil })
	machine.Register(own, protocol.StoredTrials, machine.RetryStore(bisector{h, kinds}.stored))
	machine.Register(own, protocol.ReadTrial, machine.RetryStore(read))
}

// judge only reads, so it is safe to run twice.
func judge(ctx context.Context, in protocol.RegressionInput) (protocol.RegressionOutcome, error) {
	s, err := store.Open(in.Env.Results)
	if err != nil {
		return protocol.RegressionOutcome{}, err
	}
	return compare.Gate(ctx, s, in.Record, in.Gate)
}

// longestReason keeps trials small. The run has its reason in full.
const longestReason = 300

// bisector has the activities of a bisect. They only read, so each is safe to run twice.
type bisector struct {
	host  machine.Host
	kinds *step.Registry
}

// plans gives the plan of each value.
func (b bisector) plans(_ context.Context, req protocol.Request) ([]protocol.Plan, error) {
	if req.Bisect == nil {
		return nil, verdict.New(result.ExitUsage, "the request has no bisect")
	} else if err := req.Bisect.Check(); err != nil {
		return nil, verdict.New(result.ExitUsage, err.Error())
	}
	plans := make([]protocol.Plan, len(req.Bisect.Values))
	for i := range plans {
		var err error
		if plans[i], err = catalog.Resolve(req.OfValue(i), b.kinds); err != nil {
			return nil, err
		}
	}
	return plans, nil
}

func (b bisector) plan(ctx context.Context, req protocol.Request) (protocol.Plan, error) {
	plans, err := machine.WithBlobs(b.host, b.plans)(ctx, req)
	if err != nil {
		return protocol.Plan{}, err
	}
	return protocol.BisectPlan(plans[0], *req.Bisect), nil
}

// stored gives the latest runs of each value that said something about the product.
// Unlike a baseline, they must be of the very same test file, and of a value that
// cannot have moved. Those of the bisect's own earlier attempts always count.
func (b bisector) stored(ctx context.Context, in protocol.StoredTrialsInput) (trials []protocol.Trial, err error) {
	const most = 1000 // They travel with every decision.
	plans, err := machine.WithBlobs(b.host, b.plans)(ctx, in.Request)
	if err != nil {
		return nil, err
	}
	s, err := store.Open(in.Env.Results)
	if err != nil {
		return nil, err
	}
	asked := in.Request.Bisect
	rules, counts := asked.WithDefaults(), make([]int, len(plans))
	_, err = compare.Search(ctx, s, plans[0].Test, func(r result.Record) bool {
		if r.Kind != "" || r.ExitCode == nil || !isOfProduct(r.Status) {
			return true
		}
		i := slices.IndexFunc(plans, func(p protocol.Plan) bool {
			return p.Size == r.Size && p.TestDigest == r.TestDigest && len(compare.DifferingParams(p.Params, r.Params)) == 0
		})
		if i < 0 || counts[i] >= rules.MaxRepeats {
			return true
		}
		if asked.TrustTags || r.Labels[protocol.BisectLabel] == in.Env.RunID || !bisect.MayHaveMoved(plans[i], asked.Param) {
			// Without the metric, an old run is no reason to skip its value.
			if trial := trialOf(r, i, rules.Metric); rules.Metric == "" || trial.Figure != nil {
				trial.Reused = true
				counts[i], trials = counts[i]+1, append(trials, trial)
			}
		}
		return len(trials) < most
	})
	slices.Reverse(trials)
	return trials, err
}

// read does without the store for a run that another machine has stored.
func read(ctx context.Context, in protocol.TrialInput) (protocol.Trial, error) {
	record := result.Record{ID: in.Run.ID, Status: in.Run.Status, ExitCode: in.Run.ExitCode, Reason: in.Run.Reason, PerfMetrics: in.PerfMetrics}
	if record.Status != result.Passed && isOfProduct(record.Status) {
		s, err := store.Open(in.Env.Results)
		if err != nil {
			return protocol.Trial{}, err
		}
		stored, err := store.LoadRecord(ctx, s, record.ID)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return protocol.Trial{}, err
		}
		record.Steps, record.PerfMetrics = stored.Steps, stored.PerfMetrics
	}
	return trialOf(record, in.Index, in.Metric), nil
}

func isOfProduct(status result.Status) bool {
	return status == result.Passed || status == result.Failed || status == result.Timeout
}

func trialOf(r result.Record, index int, metric string) protocol.Trial {
	trial := protocol.Trial{Index: index, RunID: r.ID, Code: *r.ExitCode, Reason: r.Reason}
	if i := slices.IndexFunc(r.Steps, func(s result.Step) bool { return s.Status == result.Failed }); i >= 0 {
		trial.FailedAt = r.Steps[i].ID
	}
	switch figure, reported := compare.RunOf(r).Figure(metric); {
	case metric == "" || !isOfProduct(r.Status):
	case reported && figure.Usable():
		trial.Figure = &figure.PerfMetric
	case reported:
		trial.Reason = metric + ": " + figure.Flaw
	default:
		var names []string
		for _, m := range r.PerfMetrics {
			names = append(names, m.Name)
		}
		trial.Reason = cmp.Or(trial.Reason, "it has no perf metric "+metric+": "+suggest.Hint(metric, names))
	}
	trial.Reason = text.Clip(trial.Reason, longestReason)
	return trial
}
