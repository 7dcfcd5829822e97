package spec_test

import (
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
)

func TestStagesStreamsAndCapacityAreChecked(t *testing.T) {
	files := fstest.MapFS{"good.jsonl": {Data: []byte("{}\r\n\r\n")}, "bad.jsonl": {Data: []byte("{}\n\n{\"a\": 1,}\n")}}
	const up = "stages: [{name: up, duration: 5s, rate: 9, ramp: true}]"
	for _, c := range [][3]string{
		{"load", up, ""},
		{"load", up + ", duration: 5s", "load.duration: the stages decide this"},
		{"load", up + ", tool: locust", "load.stages: Locust cannot honour this"},
		{"load", "stages: [{duration: 5s, rate: 9}, {duration: 5s, users: 2}]", "stage2 needs one of rate, users and connections"},
		{"load", "stages: [{name: down, duration: 5s, rate: 9}]", "has no metric stages.up.requests"},
		{"load", up + ", disconnect: 0.1", "needs stream"},
		{"load", up + ", request_bodies: good.jsonl", ""},
		{"load", up + ", request_bodies: bad.jsonl", "bad.jsonl:3: each line must be one whole JSON body"},
		{"capacity", "to: 9, holds: latency_p99_ms < 5", ""},
		{"capacity", "to: 9, holds: latency_p99_ms < 5 && uptime > 0.9", "capacity.holds: unknown name uptime"},
		{"capacity", "to: 9, holds: 'true'", "must read one of these"},
		{"capacity", "to: 9, holds: failures == 0, rate: 3", "does not apply to capacity"},
	} {
		gate := map[string]string{"load": "load.stages.up.requests > 0", "capacity": "capacity.max_rate > 1"}[c[0]]
		_, err := resolveWith(files, "{steps: ["+c[0]+": {url: 'http://host/', "+c[1]+"}], gates: ["+gate+"]}", "")
		if c[2] == "" {
			assert.NoError(t, err, c[1])
		} else {
			assert.ErrorContains(t, err, c[2], c[1])
		}
	}
}
