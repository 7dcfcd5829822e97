package inject

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/longhaul-tests/longhaul/internal/metrics/series"
	"github.com/longhaul-tests/longhaul/result"
)

func TestAFaultCostsItsWholeOutageAndNoOther(t *testing.T) {
	failing := series.Counts{Failures: 10}
	late := series.Counts{Failures: 10, Errors: map[string]int64{series.CauseTimeout: 10}}
	for name, c := range map[string]struct {
		seconds map[int64]series.Counts
		want    int64
	}{
		"an outage that outlasts the recovery":  {map[int64]series.Counts{10: failing, 11: failing, 12: failing, 13: failing}, 40},
		"a later outage":                        {map[int64]series.Counts{10: failing, 14: failing}, 10},
		"an earlier one":                        {map[int64]series.Counts{9: failing}, 0},
		"requests that time out after it":       {map[int64]series.Counts{16: late}, 10},
		"requests that were sent after its end": {map[int64]series.Counts{19: late}, 0},
	} {
		start := time.Unix(1000, 0)
		l := ledger{faults: []result.Fault{{At: start.Add(10 * time.Second), RecoveredAfterS: new(2.0)}}, timeout: 5 * time.Second, start: start}
		for second := range int64(30) {
			l.charge(series.Sample{Kind: series.Second, From: 1000 * second, To: 1000 * (second + 1), Counts: c.seconds[second]})
		}
		assert.Equal(t, &c.want, l.faults[0].FailedRequests, name)
	}
}
