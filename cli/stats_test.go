package cli

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestStats(t *testing.T) {
	const report = "Summary:\n  Total:\t2.0000 secs\n  Slowest:\t0.0200 secs\n  Fastest:\t0.0100 secs\n  Average:\t0.0100 secs\n  Requests/sec:\t5.0000\n\n" +
		"Status code distribution:\n  [200]\t9 responses\n  [503]\t1 responses\n"
	out, _ := invoke(t, 0, report, "stats", "-", "--json")
	assert.JSONEq(t, `{"requests": 10, "failures": 1, "availability": 0.9, "rate": 5, "throughput": 4.5, "duration_s": 2, "latency_max_ms": 20}`, out)
	_, errs := invoke(t, 11, report, "stats", "-", "--skip", "1s")
	assert.Contains(t, errs, "has no timeline")
	invoke(t, 11, "hello\n", "stats", "-")
}
