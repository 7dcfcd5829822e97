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

// JudgeRegression is an activity of the run's machine, since it reads its store.
var JudgeRegression = Activity[RegressionInput, RegressionOutcome]{"longhaul.compare.Judge"}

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
	// Per names the params that are meant to have a history for each value, however many new ones come.
	Per []string `json:"per,omitempty"`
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
