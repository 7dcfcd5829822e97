package assertion_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/load/assertion"
)

func TestWhatNoReplyCouldSettleIsRefused(t *testing.T) {
	for source, reason := range map[string]string{
		"let a = 1..3000; sum(a, sum(a, sum(a, # % 2))) > status": "too much work",
		"json.ok; status == 200":                                  "only the last counts",
	} {
		_, err := assertion.Compile(source)
		assert.ErrorContains(t, err, reason, source)
	}
}

func TestEachReplyHasABudgetThatGrowsWithIt(t *testing.T) {
	list := func(items int) []byte { return []byte("[" + strings.Repeat("1,", items) + "1]") }
	cubic, err := assertion.Compile("all(json, all(json, all(json, # > 0)))")
	require.NoError(t, err)
	_, err = cubic.Holds(200, nil, list(3000))
	require.ErrorContains(t, err, "too much work")
	holds, err := cubic.Holds(200, nil, list(10))
	require.NoError(t, err)
	assert.True(t, holds)

	linear, err := assertion.Compile("all(json, # > 0 && # < 2)")
	require.NoError(t, err)
	holds, err = linear.Holds(200, nil, list(400_000))
	require.NoError(t, err)
	assert.True(t, holds)
}

func BenchmarkHolds(b *testing.B) {
	a, err := assertion.Compile(`json.error == nil && json.label == "cat" && len(json.scores) > 0`)
	require.NoError(b, err)
	body := []byte(`{"label": "cat", "scores": [0.9, 0.1]}`)
	for b.Loop() {
		_, _ = a.Holds(200, nil, body)
	}
}
