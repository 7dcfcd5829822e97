package step

import "slices"

// loadGates keep a broken service from passing a load that has no gates.
var loadGates = []DefaultGate{
	{
		Expr:       "this.availability >= 0.99",
		Reason:     "availability was {value}, and with no gate on availability or failures a load needs {limit}",
		ReplacedBy: []string{"availability", "failures"},
	},
	// A closed loop would hide one long freeze, or many short ones, from availability.
	// These two spare a service whose ordinary replies are that slow.
	{
		Expr:       "this.outage_s <= max(1, this.duration_s / 4, 1.5 * (this.latency_p50_ms ?? 0) / 1000)",
		Reason:     "the service gave no good reply for {value} s, and with no gate on outages the limit is {limit} s",
		ReplacedBy: []string{"outage_s", "outage_total_s"},
	},
	{
		Expr:       "this.outage_total_s <= this.duration_s / ((this.latency_p50_ms ?? 0) < 500 ? 4 : 1)",
		Reason:     "the service's outages add up to {value} s, and with no gate on outages the limit is {limit} s",
		ReplacedBy: []string{"outage_s", "outage_total_s"},
	},
	{
		Expr:       "this.outage_at_end_s == 0",
		Reason:     "the service was down or frozen when the load ended, and had been for {value} s",
		ReplacedBy: []string{"outage_at_end_s"},
	},
}

// evidenceGates apply to a load whose length the test file does not give.
var evidenceGates = []DefaultGate{
	{Expr: "this.duration_s >= 2", Reason: "it was ended after {value} s, and a pass needs {limit} s", Inconclusive: true},
	{Expr: "this.requests >= 10", Reason: "it was ended after {value} requests, and a pass needs {limit}", Inconclusive: true},
}

// outlineMetrics names the metrics that the load gives. The list below has those of
// all tools and places.
//
// Metrics of `load`:
//   - `requests`: Requests that ended, well or badly. A connection error counts as one.
//   - `failures`: Requests that got no good reply.
//   - `availability`: 1 − failures / requests.
//   - `rate`: Requests per second of `duration_s`.
//   - `throughput`: Good replies per second that came within the window. Replies that an overloaded
//     service sends afterwards are left out.
//   - `duration_s`: The length of the window, from `skip` to the last moment of sending.
//   - `latency_p50_ms`, `latency_p90_ms`, `latency_p99_ms`: Percentiles over the whole window, to
//     three digits. Time-outs are included and connection errors are not. hey and wrk give them
//     only for a load that fits in one slice.
//   - `latency_max_ms`: The slowest request.
//   - `outage_s`: The longest time for which requests were waiting and no good reply came.
//   - `outage_total_s`: The sum of all such times that are longer than a second.
//   - `outage_at_end_s`: How long the service had been down or frozen when the window ended, or 0.
//     It is down if the last requests all failed and chance does not explain that. It is frozen if
//     it gave no good reply for a second, and for three times as long as ever before.
//   - `unmeasured_s`: Time for which no generator was running, as after a crash or a pause of its
//     machine. It does not count as an outage.
//   - `retries`, `first_try_availability`: The number of further tries, and the availability
//     without them. hey, wrk and a locustfile do not give these.
//   - `rounds`: With `round`, the number of rounds.
//   - `first_round_throughput`, `last_round_throughput`: With `round`, the throughput over the time
//     that was measured in that round.
//   - `first_round_latency_p50_ms`, `last_round_latency_p50_ms`, `first_round_latency_p99_ms`,
//     `last_round_latency_p99_ms`: With `round`, the latency in that round. With hey and wrk it is
//     the probe's.
//   - `ttft_p50_ms`, `ttft_p90_ms`, `ttft_p99_ms`: With `stream`, the time from when a request was due to its first
//     content. An empty or role-only event is none. A request that times out before that counts with its time-out.
//   - `tpot_p50_ms`, `tpot_p90_ms`, `tpot_p99_ms`: For each stream, (last token − first token) / (tokens − 1).
//   - `chunk_gap_p50_ms`, `chunk_gap_p99_ms`, `chunk_gap_max_ms`: The time between two events with content, over all streams. A
//     stream that stalls for good counts with its time-out.
//   - `tokens`, `tokens_per_s`: By the server's `usage` if it gives one, and else one for each event with content. The
//     rate leaves out what came after the window.
//   - `disconnects`: Streams that the generator left: for `disconnect`, or because they outlasted the load.
//   - `goodput`: With `stream` or `slo`, the good replies a second that met the `slo`.
//   - `first_round_ttft_p99_ms`, `last_round_ttft_p99_ms`, `first_round_tpot_p99_ms`, `last_round_tpot_p99_ms`,
//     `first_round_tokens_per_s`, `last_round_tokens_per_s`: With `stream` and `round`, those of that round.
//   - `generator_saturated_s`: Time for which the built-in generator's threads were 95% busy. From
//     half the window on, the generator counts as the bottleneck.
//   - `generator_lag_p99_ms`: With `rate`, how late the built-in generator started requests. From
//     10 ms on, it counts as the bottleneck.
//   - `generator_unsent`: With `rate`, requests that the built-in generator gave up because it was
//     over a second behind. They are neither requests nor failures.
//   - `probe_requests`, `probe_latency_p50_ms`, `probe_latency_p99_ms`: With hey or wrk, the
//     figures of the probe that runs beside the tool. Its requests are part of `requests`.
//   - `nodes`, `start_skew_s`: With `on: every_node`, the number of senders, and the time between
//     the first one's start and the last one's. Counts are then totals, outages and unmeasured time
//     are the worst node's, and there are no rounds.
func (c *Load) outlineMetrics(o *Outline) {
	o.Metrics = []string{
		"requests", "failures", "availability", "rate", "throughput", "duration_s",
		"latency_max_ms", "outage_s", "outage_total_s", "outage_at_end_s", "unmeasured_s",
	}
	if c.Stream != "" {
		o.Metrics = append(o.Metrics, "ttft_p50_ms", "ttft_p90_ms", "ttft_p99_ms", "tpot_p50_ms", "tpot_p90_ms", "tpot_p99_ms",
			"chunk_gap_p50_ms", "chunk_gap_p99_ms", "chunk_gap_max_ms", "tokens", "tokens_per_s", "disconnects")
	}
	if c.Stream != "" || c.SLO != (SLO{}) {
		o.Metrics = append(o.Metrics, "goodput")
	}
	t := c.tool()
	if !t.Probed || c.isOneSlice() {
		o.Metrics = append(o.Metrics, "latency_p50_ms", "latency_p90_ms", "latency_p99_ms")
	}
	ofStages := slices.DeleteFunc(slices.Clone(o.Metrics), func(name string) bool { return name == "outage_at_end_s" || name == "unmeasured_s" })
	for _, stage := range c.Stages {
		for _, name := range ofStages {
			o.Metrics = append(o.Metrics, "stages."+stage.Name+"."+name)
		}
	}
	if c.Stream != "" && c.Round > 0 {
		o.Metrics = append(o.Metrics, "first_round_ttft_p99_ms", "last_round_ttft_p99_ms", "first_round_tpot_p99_ms", "last_round_tpot_p99_ms",
			"first_round_tokens_per_s", "last_round_tokens_per_s")
	}
	if t.Probed {
		o.Metrics = append(o.Metrics, "probe_requests", "probe_latency_p50_ms", "probe_latency_p99_ms")
	} else if c.Locustfile == "" {
		o.Metrics = append(o.Metrics, "retries", "first_try_availability")
	}
	if t.Gauged {
		o.Metrics = append(o.Metrics, "generator_saturated_s", "generator_lag_p99_ms", "generator_unsent")
	}
	if c.Round > 0 {
		o.Metrics = append(o.Metrics, "rounds", "first_round_throughput", "last_round_throughput",
			"first_round_latency_p50_ms", "last_round_latency_p50_ms", "first_round_latency_p99_ms", "last_round_latency_p99_ms")
	}
	o.DefaultGates = append(o.DefaultGates, loadGates...)
	if c.Until != "" || c.Duration == Forever {
		o.DefaultGates = append(o.DefaultGates, evidenceGates...)
	}
}
