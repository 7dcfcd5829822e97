// Package series is the format in which a load generator writes down what it
// sees, and the arithmetic that turns that into load metrics.
package series

import (
	"time"

	hdr "github.com/HdrHistogram/hdrhistogram-go"
)

// Kind says what a Sample is.
type Kind string

const (
	// Begin is the first line of each generator process.
	Begin Kind = "begin"
	// Second holds the requests that ended in up to one second. Time that no
	// Second covers is unmeasured.
	Second Kind = "second"
	// Slice is the report of one run of a tool that has no timeline.
	Slice Kind = "slice"
	// End is the last line. Its To is the end of the window.
	End Kind = "end"
	// Nodes is the first line of a load from several nodes, and Over its last. Between
	// them each node has lines of the other kinds, with its id as their Source.
	Nodes Kind = "nodes"
	Over  Kind = "over"
	// Lost ends a node's lines early. Without a Fatal, one of the run's own kills took it.
	Lost Kind = "lost"
)

// ShortestOutage is the wait for a good reply from which outages are added up.
const ShortestOutage = time.Second

// ShortestLag is the lag from which a request is in a Sample's Lag.
const ShortestLag = time.Millisecond

// Sample is one line of a generator's output.
type Sample struct {
	Kind Kind `json:"kind"`
	// Start, in a Begin, is when the load's first generator started.
	Start time.Time `json:"start,omitzero"`
	// From and To are milliseconds since Start.
	From int64 `json:"from"`
	To   int64 `json:"to"`
	// Final marks the sample that closes the window. Drain marks those after it,
	// which hold the requests that were still in flight.
	Final bool `json:"final,omitempty"`
	Drain bool `json:"drain,omitempty"`
	// Probe marks the samples of the probe beside a tool. The time that they cover
	// is measured only once the tool's Slice follows.
	Probe bool `json:"probe,omitempty"`
	// Source and Line identify a sample that was printed by Locust, in a pod or on a node.
	Source string `json:"source,omitempty"`
	Line   int    `json:"line,omitempty"`
	Nodes  []Node `json:"nodes,omitempty"`

	Counts
	// OutageMS is the longest wait for a good reply that ended in the sample or
	// was still going on at its end.
	OutageMS int64 `json:"outage_ms,omitempty"`
	// WaitingMS is the one that was still going on.
	WaitingMS int64 `json:"waiting_ms,omitempty"`
	// OutageTotalMS is what the sample adds to the sum of the waits that are longer
	// than ShortestOutage.
	OutageTotalMS int64 `json:"outage_total_ms,omitempty"`
	// LastError is an example of the failures, and Examples has one for each cause in Errors.
	LastError string            `json:"last_error,omitempty"`
	Examples  map[string]string `json:"examples,omitempty"`
	// TrailingFailures counts, at the sample's end and over all samples so far, the failed
	// requests that were sent after every good one. The first was sent at FailingSinceMS.
	TrailingFailures int64 `json:"trailing_failures,omitempty"`
	FailingSinceMS   int64 `json:"failing_since_ms,omitempty"`
	// Fatal says why the load cannot pass, whatever its figures are: the tool's users
	// died, say, or its report cannot be true.
	Fatal string `json:"fatal,omitempty"`
	// Latency is absent from a Slice, which has the tool's own LatencyMS.
	Latency   *Histogram         `json:"latency,omitempty"`
	LatencyMS map[string]float64 `json:"latency_ms,omitempty"`

	Saturation
	Streams
}

// The causes of a request that got no reply.
const (
	CauseTimeout    = "timeout"
	CauseConnection = "connection"
)

// Counts are the requests that ended.
type Counts struct {
	Requests int64 `json:"requests,omitempty"`
	Failures int64 `json:"failures,omitempty"`
	// Retries counts further tries, and FirstTryFailures the requests whose first failed.
	Retries          int64 `json:"retries,omitempty"`
	FirstTryFailures int64 `json:"first_try_failures,omitempty"`
	// Errors counts the failures by cause: timeout, connection, body or "status N".
	Errors map[string]int64 `json:"errors,omitempty"`
}

// AddCounts adds to each count.
func (c *Counts) AddCounts(other Counts) {
	c.Requests += other.Requests
	c.Failures += other.Failures
	c.Retries += other.Retries
	c.FirstTryFailures += other.FirstTryFailures
	for cause, n := range other.Errors {
		c.CountErrors(cause, n)
	}
}

func (c *Counts) good() int64 { return c.Requests - c.Failures }

// CountErrors adds to Errors.
func (c *Counts) CountErrors(cause string, n int64) {
	if c.Errors == nil {
		c.Errors = map[string]int64{}
	}
	c.Errors[cause] += n
}

// Histogram holds latencies in microseconds, to three significant digits. Its
// text is HdrHistogram's compressed V2 encoding, which any of its ports can read.
type Histogram struct{ hdr *hdr.Histogram }

const slowest = time.Hour

// NewHistogram gives an empty one.
func NewHistogram() *Histogram { return &Histogram{hdr.New(1, slowest.Microseconds(), 3)} }

// Record counts anything slower than an hour as an hour.
func (h *Histogram) Record(latency time.Duration) { h.RecordMany(latency, 1) }

// With is Record for a histogram that may still be nil.
func (h *Histogram) With(latency time.Duration) *Histogram {
	if h == nil {
		h = NewHistogram()
	}
	h.Record(latency)
	return h
}

// merged is Merge for a histogram that may still be nil.
func (h *Histogram) merged(other *Histogram) *Histogram {
	if h == nil && other != nil {
		h = NewHistogram()
	}
	h.Merge(other)
	return h
}

// RecordMany is Record for count requests.
func (h *Histogram) RecordMany(latency time.Duration, count int64) {
	_ = h.hdr.RecordValues(min(max(latency, 0), slowest).Microseconds(), count) // The value is in range.
}

// Merge adds the latencies of other, which may be nil.
func (h *Histogram) Merge(other *Histogram) {
	if other != nil {
		h.hdr.Merge(other.hdr)
	}
}

// PercentileMS gives 0 for an empty histogram.
func (h *Histogram) PercentileMS(percent float64) float64 {
	return float64(h.hdr.ValueAtPercentile(percent)) / 1000
}

// MarshalText implements encoding.TextMarshaler.
func (h *Histogram) MarshalText() ([]byte, error) {
	return h.hdr.Encode(hdr.V2CompressedEncodingCookieBase)
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (h *Histogram) UnmarshalText(text []byte) (err error) {
	h.hdr, err = hdr.Decode(text)
	return err
}
