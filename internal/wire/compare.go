package wire

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// Activities that any worker can run.
var (
	PlanBisect = Activity[Request, Plan]{"longhaul.bisect.Plan"}
	NextProbe  = Activity[Search, Probe]{"longhaul.bisect.Next"}
)

// Activities of the run's machine, since they read its store.
var (
	JudgeRegression = Activity[RegressionInput, RegressionOutcome]{"longhaul.compare.Judge"}
	StoredTrials    = Activity[TrialsInput, []Trial]{"longhaul.bisect.Stored"}
)

// NoRegression says what a run is compared with, and how strictly.
type NoRegression struct {
	// Last is how many of the latest passing runs are the baseline, unless Baseline pins their ids.
	Last     int      `json:"last,omitempty" step:"short"`
	Baseline []string `json:"baseline,omitempty"`
	Accept   []Accept `json:"accept,omitempty"`
	Limits
	// Metrics overrides Limits, by a metric's name or a pattern in which * stands for any text.
	Metrics map[string]Limits `json:"metrics,omitempty"`
	// Ignore has the names or patterns of the metrics that are not compared.
	Ignore []string `json:"ignore,omitempty"`
}

// Limits say how large a change must be to count. Nil leaves the default.
type Limits struct {
	MinEffect *Share `json:"min_effect,omitempty"`
	Threshold *Share `json:"threshold,omitempty"`
}

// Accept starts the baseline afresh at a run whose change was meant.
type Accept struct {
	Run string `json:"run" step:"short"`
	// Metrics has names or patterns. Empty means all.
	Metrics []string `json:"metrics,omitempty"`
	Reason  string   `json:"reason,omitempty"`
}

// Share is written as 5% or 0.05.
type Share float64

// MarshalText gives the percentage.
func (s Share) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

func (s Share) String() string { return strconv.FormatFloat(100*float64(s), 'g', 12, 64) + "%" }

// UnmarshalText refuses a bare 5, which could mean either.
func (s *Share) UnmarshalText(text []byte) error {
	digits, isPercent := strings.CutSuffix(strings.TrimSpace(string(text)), "%")
	value, err := strconv.ParseFloat(strings.TrimSpace(digits), 64)
	switch {
	case err != nil || math.IsNaN(value) || math.IsInf(value, 0):
		return fmt.Errorf("needs a share such as 5%% or 0.05, not %q", text)
	case value < 0:
		return errors.New("cannot be negative: the metric's type says which way is worse")
	case isPercent:
		value /= 100
	case value >= 1:
		return fmt.Errorf("%s is ambiguous: write %[1]s%%", digits)
	}
	*s = Share(value)
	return nil
}

// RegressionInput asks for a run to be compared with those in its store.
type RegressionInput struct {
	Env    step.Env      `json:"env"`
	Record result.Record `json:"record"`
	Gate   NoRegression  `json:"gate"`
}

// RegressionOutcome has no Comparison if the baseline could not be had.
type RegressionOutcome struct {
	Gate       result.Gate        `json:"gate"`
	Comparison *result.Comparison `json:"comparison,omitempty"`
}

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

// Trial is what a bisect needs to know of a run that has ended.
type Trial struct {
	// Index is the place of the run's value, from 0.
	Index  int    `json:"index"`
	RunID  string `json:"run_id"`
	Reused bool   `json:"reused,omitempty"`
	Code   int    `json:"code"`
	Reason string `json:"reason,omitempty"`
	// FailedAt is the id of the step that failed or ran out of time, or empty for the gates.
	FailedAt string `json:"failed_at,omitempty"`
	// Figure is the followed metric, if the run measured it.
	Figure *result.PerfMetric `json:"figure,omitempty"`
}

// TrialsInput asks for the stored runs of a bisect's values or, with Run, for that
// one, which is of the value at Index.
type TrialsInput struct {
	Env   step.Env       `json:"env"`
	Run   *result.Member `json:"run,omitempty"`
	Index int            `json:"index,omitempty"`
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
