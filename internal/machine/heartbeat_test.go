package machine

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/longhaul-tests/longhaul/internal/protocol"
)

func TestAHeartbeatIsDueWithNewsOrBeforeItsTimeout(t *testing.T) {
	beats := func(timeout time.Duration) (seconds []int) {
		pace, began := pacer{quiet: timeout / beatsPerTimeout}, time.Now()
		for second := range 30 {
			var live protocol.Live
			if second == 14 || second == 15 {
				live.Message = "trying again"
			}
			if pace.due(began.Add(time.Duration(second)*HeartbeatEvery), live) {
				seconds = append(seconds, second)
			}
		}
		return seconds
	}
	assert.Equal(t, []int{0, 12, 14, 16, 28}, beats(time.Minute))
	assert.Len(t, beats(5*time.Second), 30)
}
