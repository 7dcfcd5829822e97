package protocol

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// JudgeRegression is an activity of the run's machine, since it reads its store.
var JudgeRegression = Activity[RegressionInput, RegressionOutcome]{"longhaul.compare.Judge"}

// NoRegression is the config of `no_regression`, which fails a run whose perf metrics are worse
// than those of earlier runs. `no_regression: true` takes every default.
//
// With no earlier run the gate passes, and the verdict says `not compared`. A run with no perf
// metrics fails it. A run that fails is no baseline for later ones.
//
// A metric is `missing`, and fails the gate, if it is negative or not a number, has changed its
// type, or is absent although the latest baseline run or half of them have it. If a run gives a
// metric twice, the worse value counts.
type NoRegression struct {
	// Last is how many of the latest passing runs are the baseline, up to 200. They have the same
	// test, size and params, except for those in `under_test`. Default: 10.
	Last int `json:"last,omitempty" step:"short"`
	// Baseline pins the ids of the baseline runs, instead of `last`. This catches a decline of any
	// pace. Runs of another size are left out, so one list serves every size. The gate fails if a run
	// is not in the store, or if none has the right size.
	Baseline []string `json:"baseline,omitempty"`
	// Accept lists changes that were meant.
	Accept []Accept `json:"accept,omitempty"`
	Limits
	// Metrics sets `min_effect` and `threshold` for single metrics. In a name, `*` stands for any
	// text. A plain name overrides a pattern, and a longer pattern a shorter one.
	Metrics map[string]Limits `json:"metrics,omitempty"`
	// Ignore has the names or patterns of metrics that are not compared.
	Ignore []string `json:"ignore,omitempty"`
	// Per lists params that are meant to have a separate history for each value, such as
	// `connections`.
	Per []string `json:"per,omitempty"`
}

// Limits is how large a change must be to count. A field that is left out keeps its default.
type Limits struct {
	// MinEffect is the smallest change that counts when there are five baseline runs or more. Write
	// `5%` or `0.05`. Default: 5%.
	MinEffect *Share `json:"min_effect,omitempty"`
	// Threshold is the change that counts when there are fewer. Default: 15%.
	Threshold *Share `json:"threshold,omitempty"`
}

// Accept starts the baseline afresh at a run whose change was meant, although that run failed. A
// further change fails again. A metric that you removed is accepted in the same way.
type Accept struct {
	// Run is the id of the run that first showed the change.
	Run string `json:"run" step:"short"`
	// Metrics has the names or patterns of the metrics that changed. Default: all.
	Metrics []string `json:"metrics,omitempty"`
	// Reason says why, for later readers.
	Reason string `json:"reason,omitempty"`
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
