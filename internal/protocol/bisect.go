package protocol

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// Activities of a bisect that any worker can run.
var (
	PlanBisect = Activity[Request, Plan]{"longhaul.bisect.Plan"}
	NextProbe  = Activity[Search, Probe]{"longhaul.bisect.Next"}
)

// Activities of the bisect's machine, since they read its store.
var (
	StoredTrials = Activity[StoredTrialsInput, []Trial]{"longhaul.bisect.Stored"}
	ReadTrial    = Activity[TrialInput, Trial]{"longhaul.bisect.Read"}
)

// BisectLabel marks the runs that a bisect starts, with its id. They are never a
// baseline by themselves: many are of versions that are known to be slow.
const BisectLabel = "longhaul.bisect"

// BisectRequest is the part of a Request that is for BisectWorkflow.
type BisectRequest struct {
	Param string `json:"param"`
	// Values go from a good one to a bad one.
	Values []string `json:"values"`
	// Retries is how many more attempts a run gets after infrastructure errors.
	Retries int `json:"retries,omitempty"`
	// Fresh leaves the stored runs unused.
	Fresh bool `json:"fresh,omitempty"`
	// TrustTags reuses them also where a tag or a branch may have moved since.
	TrustTags bool `json:"trust_tags,omitempty"`
	Rules
}

// Rules say when a value of a bisect is good or bad. A zero takes the default.
type Rules struct {
	// Metric is the perf metric to follow, instead of the verdict.
	Metric    string `json:"metric,omitempty"`
	MinEffect *Share `json:"min_effect,omitempty"`
	// AnyFailure makes a value bad also if it fails elsewhere than the last value does.
	AnyFailure bool `json:"any_failure,omitempty"`
	// Confirm is how many runs must agree, on each side of the answer.
	Confirm int `json:"confirm,omitempty"`
	// MaxRepeats bounds the runs of one value, and MaxRuns all the runs that the bisect starts.
	MaxRepeats int `json:"max_repeats,omitempty"`
	MaxRuns    int `json:"max_runs,omitempty"`
}

// The defaults and bounds of a bisect. The bounds keep its history within Temporal's.
const (
	DefaultConfirm    = 2
	DefaultMaxRepeats = 6
	DefaultMaxRuns    = 60

	mostRuns       = 200
	mostValues     = 1000
	mostValueBytes = 100 << 10
)

// WithDefaults fills in what is zero.
func (r Rules) WithDefaults() Rules {
	r.Confirm, r.MaxRuns = cmp.Or(r.Confirm, DefaultConfirm), cmp.Or(r.MaxRuns, DefaultMaxRuns)
	r.MaxRepeats = cmp.Or(r.MaxRepeats, max(DefaultMaxRepeats, 2*r.Confirm))
	r.MinEffect = cmp.Or(r.MinEffect, new(Share(0.05)))
	return r
}

// Check says what is wrong with a request, whatever its test.
func (b BisectRequest) Check() error {
	rules := b.WithDefaults()
	switch {
	case b.Param == "":
		return errors.New("a bisect needs the name of a param")
	case len(b.Values) < 2:
		return errors.New("a bisect needs at least two values: a good one first, and a bad one last")
	case len(b.Values) > mostValues || len(strings.Join(b.Values, "")) > mostValueBytes:
		return fmt.Errorf("a bisect takes at most %d values, of %d KiB in all", mostValues, mostValueBytes>>10)
	case b.Retries < 0 || b.Retries > MostInfraRetries:
		return fmt.Errorf("the retries must be from 0 to %d", MostInfraRetries)
	case rules.MaxRuns < 2 || rules.MaxRuns > mostRuns:
		return fmt.Errorf("the limit of runs must be from 2 to %d", mostRuns)
	case rules.Confirm < 1 || rules.MaxRepeats < 1 || rules.MaxRepeats > mostRuns:
		return fmt.Errorf("the runs of a value must be from 1 to %d", mostRuns)
	}
	for i, value := range b.Values {
		if slices.Contains(b.Values[:i], value) {
			return fmt.Errorf("the value %s is given twice", value)
		}
	}
	return nil
}

// OfValue gives the request of a run of the bisect's value at an index.
func (r Request) OfValue(index int) Request {
	params := maps.Clone(r.Params)
	if params == nil {
		params = map[string]json.RawMessage{}
	}
	params[r.Bisect.Param], _ = json.Marshal(r.Bisect.Values[index]) // It is only text.
	r.Params, r.Bisect, r.Webhook, r.Retry = params, nil, nil, nil
	return r
}

// Trial is what a bisect needs to know of a run that has ended.
type Trial struct {
	// Index is the place of the run's value, from 0.
	Index  int    `json:"index"`
	RunID  string `json:"run_id"`
	Reused bool   `json:"reused,omitempty"`
	Code   int    `json:"code"`
	Reason string `json:"reason,omitempty"`
	// FailedAt is the id of the step that failed, if one is known to have.
	FailedAt string `json:"failed_at,omitempty"`
	// Figure is the followed metric, if the run measured it.
	Figure *result.PerfMetric `json:"figure,omitempty"`
}

// StoredTrialsInput asks for the runs of a bisect's values that are in its store.
type StoredTrialsInput struct {
	Env     step.Env `json:"env"`
	Request Request  `json:"request"`
}

// TrialInput asks for the Trial of a run that the bisect has just made.
type TrialInput struct {
	Env    step.Env      `json:"env"`
	Index  int           `json:"index"`
	Metric string        `json:"metric,omitempty"`
	Run    result.Member `json:"run"`
	// PerfMetrics are those of a run that passed. The others' are read from the store.
	PerfMetrics []result.PerfMetric `json:"perf_metrics,omitempty"`
}

// Search is all that a bisect knows.
type Search struct {
	Param  string   `json:"param"`
	Values []string `json:"values"`
	Rules  Rules    `json:"rules"`
	Trials []Trial  `json:"trials"`
}

// Probe is where a Search stands, and what follows.
type Probe struct {
	// Bisection is without its Values.
	Bisection result.Bisection `json:"bisection"`
	// Next is the index of the value to run, unless Done.
	Next int  `json:"next"`
	Done bool `json:"done,omitempty"`
	// Code is the verdict once Done. Reason is its reason, and before that the progress.
	Code   int    `json:"code,omitempty"`
	Reason string `json:"reason"`
}

// BisectPlan gives the plan of a bisect from that of its first value. The param
// holds all the values, and the digest covers what is followed, so that an id is joined
// only by the same bisect.
func BisectPlan(first Plan, b BisectRequest) Plan {
	params := maps.Clone(first.Params)
	params[b.Param] = b.Values
	if b.Metric != "" || b.AnyFailure {
		first.TestDigest = fmt.Sprintf("sha256:%x", sha256.Sum256(fmt.Appendf(nil, "%s %q %t", first.TestDigest, b.Metric, b.AnyFailure)))
	}
	return Plan{
		Version: first.Version, Kind: result.KindBisect, Test: first.Test, Team: first.Team, Size: first.Size,
		TestDigest: first.TestDigest, Params: params, Steps: []Step{},
	}
}
