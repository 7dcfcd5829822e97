package compare

import (
	"cmp"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/analysis/noise"
	"github.com/longhaul-tests/longhaul/internal/protocol"
)

// limitsFor lets a longer pattern override a shorter one, and a plain name all patterns.
func limitsFor(settings protocol.NoRegression, names ...string) noise.Limits {
	rank := func(pattern string) int {
		if strings.Contains(pattern, "*") {
			return len(pattern) - math.MaxInt32
		}
		return len(pattern)
	}
	layers := []protocol.Limits{settings.Limits}
	for _, pattern := range slices.SortedFunc(maps.Keys(settings.Metrics), func(a, b string) int { return cmp.Or(rank(a)-rank(b), cmp.Compare(a, b)) }) {
		if matchesAny([]string{pattern}, names...) {
			layers = append(layers, settings.Metrics[pattern])
		}
	}
	limits := noise.DefaultLimits
	for _, layer := range layers {
		if layer.MinEffect != nil {
			limits.MinEffect = float64(*layer.MinEffect)
		}
		if layer.Threshold != nil {
			limits.Threshold = float64(*layer.Threshold)
		}
	}
	return limits
}

// matchesAny knows only *, since the names of metrics have brackets and slashes.
func matchesAny(patterns []string, names ...string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		if !strings.Contains(pattern, "*") {
			return slices.Contains(names, pattern)
		}
		expression, err := regexp.Compile("(?s)^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + "$")
		return err == nil && slices.ContainsFunc(names, expression.MatchString)
	})
}

// unmatched warns of a setting that does nothing, which is likely a misspelling.
func unmatched(settings protocol.NoRegression, pairs []Pair) (notes []string) {
	var names []string
	for _, pair := range pairs {
		for _, name := range pair.names() {
			names = append(names, name, pair.fullName(name))
		}
	}
	patterns := slices.Concat(settings.Ignore, slices.Sorted(maps.Keys(settings.Metrics)))
	for _, accept := range settings.Accept {
		patterns = append(patterns, accept.Metrics...)
	}
	for _, pattern := range patterns {
		if !matchesAny([]string{pattern}, names...) {
			notes = append(notes, "no metric is called "+pattern+", so its setting has no effect")
		}
	}
	return notes
}
