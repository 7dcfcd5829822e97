package cli

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

const heyReport = "Summary:\n  Total:\t2.0000 secs\n  Slowest:\t0.0200 secs\n  Fastest:\t0.0100 secs\n  Average:\t0.0100 secs\n  Requests/sec:\t5.0000\n\n" +
	"Status code distribution:\n  [200]\t9 responses\n  [503]\t1 responses\n"

func TestStats(t *testing.T) {
	out, _ := invoke(t, 0, heyReport, "stats", "-", "--json")
	assert.JSONEq(t, `{"requests": 10, "failures": 1, "availability": 0.9, "rate": 5, "throughput": 4.5, "duration_s": 2, "latency_max_ms": 20}`, out)
	_, errs := invoke(t, 11, heyReport, "stats", "-", "--skip", "1s")
	assert.Contains(t, errs, "has no timeline")
	invoke(t, 11, "hello\n", "stats", "-")
}

func TestStatsOfSeveralTools(t *testing.T) {
	const wrkReport = "Running 2s test @ http://a/\n  8 requests in 2.00s, 1.00KB read\nRequests/sec: 4.00\n"
	out, _ := invoke(t, 0, wrkReport+heyReport, "stats", "-")
	assert.Regexp(t, `(?s)^report 1 of 2, from wrk\n.*requests +8\n.*report 2 of 2, from hey\n.*requests +10\n`, out)
}

func TestStatsSkipsTheStartOfAHistory(t *testing.T) {
	const history = "Timestamp,User Count,Name,Total Request Count,Total Failure Count\n" +
		"100,1,Aggregated,0,0\n101,1,Aggregated,10,10\n102,1,Aggregated,20,11\n"
	out, _ := invoke(t, 0, history, "stats", "-", "--skip", "1s", "--json")
	assert.JSONEq(t, `{"requests": 10, "failures": 1, "availability": 0.9, "rate": 10, "throughput": 9, "duration_s": 1, "outage_s": 0, "unmeasured_s": 0}`, out)
	_, errs := invoke(t, 11, history, "stats", "-", "--skip", "5m")
	assert.Contains(t, errs, "standard input:4: the skip is longer than the data")
}
