// Package result defines the record of a run: the content of result.json, and
// what `longhaul run --json` and `longhaul status --json` print.
package result

import (
	"fmt"
	"time"
)

// Schema is the format version that this release writes.
const Schema = 1

// Record is one attempt of a run.
type Record struct {
	Schema  int    `json:"schema"`
	ID      string `json:"id"`
	Test    string `json:"test"`
	Team    string `json:"team,omitempty"`
	Size    string `json:"size,omitempty"`
	Attempt int    `json:"attempt"`
	// Kind is empty for a test.
	Kind Kind `json:"kind,omitempty"`
	// Revision grows with each save of an attempt, so a late write never
	// replaces a newer one.
	Revision int `json:"revision"`

	Status Status `json:"status"`
	// ExitCode is nil while the run is open, so that it cannot be read as a pass.
	ExitCode *int   `json:"exit_code"`
	Reason   string `json:"reason"`
	// Flaky marks a pass that follows an attempt which failed, timed out or failed a gate.
	Flaky bool `json:"flaky,omitempty"`
	// Attempts are the earlier ones, the oldest first. The store has each in full.
	Attempts []Attempt `json:"attempts,omitempty"`

	StartedAt time.Time `json:"started_at"`
	EndedAt   time.Time `json:"ended_at,omitzero"`
	// NoWorkerS is the time between them for which the run's machine had no worker.
	NoWorkerS float64 `json:"no_worker_s,omitempty"`

	Params map[string]any `json:"params"`
	// UnderTest names the params that say which version is being judged.
	UnderTest []string `json:"under_test,omitempty"`
	// TestDigest identifies a test file and its shipped files. A built-in test has none.
	TestDigest string            `json:"test_digest,omitempty"`
	Labels     map[string]string `json:"labels"`
	// Environment records what really ran: Ray's version and commit, the tools.
	Environment map[string]string `json:"environment"`

	// Steps is flat: the members of a parallel appear by their own ids.
	Steps       []Step       `json:"steps"`
	Gates       []Gate       `json:"gates"`
	PerfMetrics []PerfMetric `json:"perf_metrics"`
	// Faults and MissedFaults hold a step's latest ones while the run is open, and
	// then all but FaultsOmitted, which only the store has.
	Faults        []Fault       `json:"faults,omitempty"`
	MissedFaults  []MissedFault `json:"missed_faults,omitempty"`
	FaultsOmitted int           `json:"faults_omitted,omitempty"`
	// Cluster is nil if the test had no monitor.
	Cluster *Cluster `json:"cluster,omitempty"`
	// CleanupError says what the cleanup could not do. It never changes the verdict.
	CleanupError string `json:"cleanup_error,omitempty"`
	// Kept is set if --keep left the cluster.
	Kept *Kept `json:"kept,omitempty"`

	// Runs are those of a suite or a bisect.
	Runs []Member `json:"runs,omitempty"`
	// Comparison is the outcome of a no_regression gate.
	Comparison *Comparison `json:"comparison,omitempty"`
	// Bisection is what a bisect has found.
	Bisection *Bisection `json:"bisection,omitempty"`
}

// Versions gives the params that say which version a run judged, without those left empty.
func (r Record) Versions() map[string]string {
	versions := map[string]string{}
	for _, name := range r.UnderTest {
		if value := r.Params[name]; value != nil && value != "" {
			versions[name] = fmt.Sprint(value)
		}
	}
	return versions
}

// Step is the outcome of one step. Its Attempt is earlier than the record's if a retry kept it.
type Step struct {
	ID      string `json:"id"`
	Kind    string `json:"kind"`
	Status  Status `json:"status"`
	Attempt int    `json:"attempt"`
	Setup   bool   `json:"setup,omitempty"`
	// DeclaredTraits are as they were stored. Read them with [Step.Traits].
	DeclaredTraits Traits `json:"traits,omitzero"`
	// Background marks a step that left a process running. A retry repeats it, as it does set-up.
	Background bool `json:"background,omitempty"`
	// OpenEnded marks a step that runs until `longhaul finish`.
	OpenEnded bool      `json:"open_ended,omitempty"`
	Reason    string    `json:"reason,omitempty"`
	StartedAt time.Time `json:"started_at,omitzero"`
	EndedAt   time.Time `json:"ended_at,omitzero"`
	// Metrics are numbers, except that a command may report any JSON value.
	Metrics map[string]any `json:"metrics"`
	// Errors counts the failed requests of a load by cause: timeout, connection,
	// body or "status N".
	Errors map[string]int64 `json:"errors,omitempty"`
	// ErrorExamples has the text of one error for each cause.
	ErrorExamples map[string]string `json:"error_examples,omitempty"`
	// Rounds holds the first round of a load and its latest ones. The store has them all.
	Rounds []Round `json:"rounds,omitempty"`
	// Nodes holds the figures of each node of a load from several.
	Nodes []Node `json:"nodes,omitempty"`
	// Trials are those of a `capacity` step, in order.
	Trials []Trial `json:"trials,omitempty"`
	// Artifacts are the files that its script wrote, and that were kept.
	Artifacts []Artifact `json:"artifacts,omitempty"`
	// Note is what a reader must know to understand the figures.
	Note string `json:"note,omitempty"`
	// Segments are set if the step went on after a retry. Metrics then covers them all.
	Segments []Segment `json:"segments,omitempty"`
	// PerfMetricNames says which of the record's perf metrics are this step's.
	PerfMetricNames []string `json:"perf_metric_names,omitempty"`
}

// Trial is one load in a search for the highest rate that holds.
type Trial struct {
	Rate   float64 `json:"rate"`
	Holds  bool    `json:"holds"`
	Reason string  `json:"reason,omitempty"`
	// Noisy says that chance could have turned it, and Inconclusive that it was the generator which fell short.
	Noisy        bool               `json:"noisy,omitempty"`
	Inconclusive bool               `json:"inconclusive,omitempty"`
	Metrics      map[string]float64 `json:"metrics"`
}

// Artifact is a file under steps/STEP/artifacts, in the folder of the step's attempt.
type Artifact struct {
	Name  string `json:"name"`
	Bytes int64  `json:"bytes"`
}

// Node is the figures of the load that one of Ray's nodes sent.
type Node struct {
	ID      string             `json:"id"`
	IP      string             `json:"ip"`
	Metrics map[string]float64 `json:"metrics"`
	Errors  map[string]int64   `json:"errors,omitempty"`
}

// Round is the figures of one round of a load. Index counts from 1.
type Round struct {
	Index     int                `json:"index"`
	StartedAt time.Time          `json:"started_at"`
	Metrics   map[string]float64 `json:"metrics"`
}

// Gate is the outcome of one gate.
type Gate struct {
	Expr   string `json:"expr"`
	Passed bool   `json:"passed"`
	// Values holds the metrics that the gate read, by their names in Expr.
	Values map[string]any `json:"values,omitempty"`
	// Reason says why the gate did not pass.
	Reason string `json:"reason,omitempty"`
	// Inconclusive marks a gate that may have failed only because a load generator was the bottleneck.
	Inconclusive bool `json:"inconclusive,omitempty"`
}

// PerfMetric is a figure to compare between releases, in the form that Ray's
// release tooling reads.
type PerfMetric struct {
	Name  string   `json:"perf_metric_name"`
	Value float64  `json:"perf_metric_value"`
	Type  PerfType `json:"perf_metric_type"`
}

// PerfType says in which direction a PerfMetric is better.
type PerfType string

// Throughput is better higher. Latency and Cost, such as memory, are better lower.
const (
	Throughput PerfType = "THROUGHPUT"
	Latency    PerfType = "LATENCY"
	Cost       PerfType = "COST"
)
