package result

// Comparison is a run's perf metrics beside a baseline.
type Comparison struct {
	// BaselineRuns names the runs or files, the oldest first. With none, nothing was compared.
	BaselineRuns []string         `json:"baseline_runs"`
	Metrics      []ComparedMetric `json:"metrics"`
	// Notes are what a reader must know to understand the verdicts.
	Notes []string `json:"notes,omitempty"`
}

// NotCompared is the reason of a run that passed no_regression with nothing to compare with.
const NotCompared = "not compared: no_regression has no baseline yet"

// ComparedMetric is one perf metric of a Comparison. A figure that does not exist is nil.
type ComparedMetric struct {
	Name string   `json:"name"`
	Type PerfType `json:"type"`
	// Baseline is the median of the Runs baseline runs that have the metric.
	Baseline *float64 `json:"baseline"`
	Runs     int      `json:"runs"`
	Value    *float64 `json:"value"`
	// Change and Noise are shares of Baseline: -0.2 is 20% lower. Noise is the standard
	// deviation of the baseline runs, and nil if they are so few that a fixed threshold decides.
	Change *float64 `json:"change"`
	Noise  *float64 `json:"noise"`
	// Drift is set for a metric that regressed as part of a steady decline: the change since that began.
	Drift *float64 `json:"drift,omitempty"`
	// A Value from Low to High is unchanged.
	Low     *float64 `json:"low"`
	High    *float64 `json:"high"`
	Verdict Change   `json:"verdict"`
	Note    string   `json:"note,omitempty"`
}

// Change is the verdict on a metric.
type Change string

// A metric is MetricNew if the baseline lacks it, and MetricMissing if the run does.
const (
	Regressed     Change = "regressed"
	Improved      Change = "improved"
	Unchanged     Change = "unchanged"
	MetricNew     Change = "new"
	MetricMissing Change = "missing"
)

// Bisection is what a bisect has found so far.
type Bisection struct {
	Param  string   `json:"param"`
	Values []string `json:"values"`
	// Metric is empty if the bisect follows the verdict.
	Metric string `json:"metric,omitempty"`
	// Outcome is "found", "range" or "no_change". It is empty until then, and if an end cannot be tested.
	Outcome string `json:"outcome,omitempty"`
	// Answer words the outcome "found" or "range".
	Answer string `json:"answer,omitempty"`
	// LastGood and FirstBad enclose the change. It came with one of Suspects, whose last is FirstBad.
	LastGood string   `json:"last_good,omitempty"`
	FirstBad string   `json:"first_bad,omitempty"`
	Suspects []string `json:"suspects,omitempty"`
	// Tested has the values that have a run, in their order.
	Tested []TestedValue `json:"tested"`
	Notes  []string      `json:"notes,omitempty"`
}

// TestedValue is what the runs of one value of a bisect say.
type TestedValue struct {
	Value string `json:"value"`
	// Verdict is "good", "bad", "skipped" or "undecided".
	Verdict string `json:"verdict"`
	// Runs are ids. The first Reused of them were in the store already.
	Runs   []string `json:"runs"`
	Reused int      `json:"reused,omitempty"`
	// Figures are the metric in those runs that measured it.
	Figures []float64 `json:"figures,omitempty"`
	// Reason says why the value was skipped.
	Reason string `json:"reason,omitempty"`
}
