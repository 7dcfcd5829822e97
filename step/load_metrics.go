package step

// outageGuards fail one long freeze or many short ones, which a closed loop would
// hide from availability. They spare a service whose ordinary replies are that slow.
var outageGuards = []string{
	"this.outage_s <= max(1, this.duration_s / 4, 1.5 * (this.latency_p50_ms ?? 0) / 1000)",
	"this.outage_total_s <= this.duration_s / ((this.latency_p50_ms ?? 0) < 500 ? 4 : 1)",
}

func (c *Load) outlineMetrics(o *Outline) {
	o.Metrics = []string{
		"requests", "failures", "availability", "rate", "throughput", "duration_s",
		"latency_max_ms", "outage_s", "outage_total_s", "unmeasured_s",
	}
	if c.Tool != "hey" && c.Tool != "wrk" || c.isOneSlice() {
		o.Metrics = append(o.Metrics, "latency_p50_ms", "latency_p90_ms", "latency_p99_ms")
	}
	if c.Round > 0 {
		o.Metrics = append(o.Metrics, "rounds", "first_round_throughput", "last_round_throughput")
	}
	o.Guards, o.Guarded = outageGuards, []string{"outage_s", "outage_total_s"}
}
