package docs_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/step"
	"github.com/longhaul-tests/longhaul/workflows"
)

const metricsIntro = "# Metrics\n\nA [gate](test-files.md#gates) reads a metric as `STEP.METRIC`, where `STEP` is the step's id. " +
	"A metric with no data is absent, never 0. `" + regenerate + "` generates this page from comments in the code.\n"

func TestTheMetricsPageIsCurrent(t *testing.T) {
	described := readSource(t).metrics
	var page strings.Builder
	page.WriteString(metricsIntro)
	for _, kind := range slices.Sorted(maps.Keys(described)) {
		fmt.Fprintf(&page, "\n## %s\n\n| metric | meaning |\n|---|---|\n", kind)
		for _, m := range described[kind] {
			fmt.Fprintf(&page, "| %s | %s |\n", m.names, m.meaning)
		}
	}
	requireCurrent(t, "docs/reference/metrics.md", page.String())
}

// variants are the configs that, beside the empty one, bring out all of a kind's metrics.
var variants = map[string][]string{
	"load": {`{"round": "1m", "stream": "sse"}`, `{"tool": "hey"}`, `{"tool": "wrk"}`, `{"tool": "locust"}`, `{"on": "every_node"}`},
}

var metricName = regexp.MustCompile(`\w+`)

func TestTheDescribedMetricsAreThoseThatGatesCanRead(t *testing.T) {
	described := readSource(t).metrics
	kinds, err := workflows.Kinds()
	require.NoError(t, err)
	for _, kind := range kinds.Kinds() {
		var readable, listed []string
		var outline step.Outline
		for _, variant := range append(variants[kind.Name()], "{}") {
			config := kind.NewConfig()
			require.NoError(t, json.Unmarshal([]byte(variant), config))
			outline = step.Outline{}
			config.(step.Outliner).Outline(&outline)
			readable = append(readable, outline.Metrics...)
		}
		for _, m := range described[kind.Name()] {
			listed = append(listed, metricName.FindAllString(m.names, -1)...)
		}
		if outline.AnyMetrics {
			assert.NotEmpty(t, listed, kind.Name())
		} else {
			assert.ElementsMatch(t, slices.Compact(slices.Sorted(slices.Values(readable))), listed, kind.Name())
		}
	}
}
