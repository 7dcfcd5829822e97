package step_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/step"
)

func TestDurationsInWords(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"5\u00a0min": 5 * time.Minute, "1 hour, 30 minutes": 90 * time.Minute, "1 day and 2 hours": 26 * time.Hour,
		"250 msec": 250 * time.Millisecond, "5μs": 5 * time.Microsecond,
	} {
		var d step.Duration
		require.NoError(t, d.UnmarshalText([]byte(text)), text)
		require.Equal(t, want, d.Std(), text)
	}
	for _, text := range []string{"1h,", "1h and", "1h,5m", "1:30", "1 000 s"} {
		require.ErrorContains(t, new(step.Duration).UnmarshalText([]byte(text)), "not a duration", text)
	}
}

// FuzzDuration has Go's own parser as its peer, for the forms that both read.
func FuzzDuration(f *testing.F) {
	for _, seed := range []string{"90s", "1h30m", "2d", "5 min", "1.5h", "forever", "0", "30", "1 hour, 2 seconds"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		const year, floatSlack = 366 * 24 * time.Hour, float64(time.Microsecond)
		var d, again step.Duration
		err := d.UnmarshalText([]byte(text))
		if peer, peerErr := time.ParseDuration(text); peerErr == nil && peer < year && !strings.ContainsAny(text, "+-") {
			require.NoError(t, err)
			require.InDelta(t, peer, d.Std(), floatSlack)
		}
		if err != nil || d == step.Forever {
			return
		}
		require.True(t, d >= 0 && d.Std() <= year, d)
		require.NoError(t, again.UnmarshalText([]byte(d.String())))
		require.InDelta(t, d.Std(), again.Std(), floatSlack)
	})
}
