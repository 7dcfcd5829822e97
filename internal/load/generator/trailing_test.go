package generator

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestTrailingFailuresGoByWhenTheyWereSent(t *testing.T) {
	// Requests in the order in which they end, each by when it was sent. A negative one fails.
	for name, c := range map[string]struct {
		requests []time.Duration
		want     int64
	}{
		"down":                          {[]time.Duration{1, 2, -3, -4}, 2},
		"up again":                      {[]time.Duration{-1, -2, 3}, 0},
		"an early one hung":             {[]time.Duration{2, 3, -1}, 0},
		"down behind a slow good reply": {[]time.Duration{-2, -3, 1}, 2},
		"a good one among them":         {[]time.Duration{-1, -2, -4, 3}, 1},
	} {
		var got trailing
		for _, sent := range c.requests {
			if sent < 0 {
				got.failed(-sent)
			} else {
				got.succeeded(sent)
			}
		}
		assert.Equal(t, c.want, got.count, name)
	}
}
