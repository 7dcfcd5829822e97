package step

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

func (c *Load) outlineMetrics(o *Outline) {
	o.Metrics = []string{
		"requests", "failures", "availability", "rate", "throughput", "duration_s",
		"latency_max_ms", "outage_s", "outage_total_s", "outage_at_end_s", "unmeasured_s",
	}
	if c.Tool != "hey" && c.Tool != "wrk" || c.isOneSlice() {
		o.Metrics = append(o.Metrics, "latency_p50_ms", "latency_p90_ms", "latency_p99_ms")
	}
	if c.Tool == "hey" || c.Tool == "wrk" {
		o.Metrics = append(o.Metrics, "probe_latency_p50_ms", "probe_latency_p99_ms")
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
