// Package suggest words the help that follows an unknown name.
package suggest

import (
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Hint offers the valid name nearest to a wrong one or, if none is near, them all.
func Hint(wrong string, valid []string) string {
	if len(valid) == 0 {
		return "there are none"
	}
	valid = slices.Sorted(slices.Values(valid))
	distance := func(name string) int {
		return levenshtein.ComputeDistance(strings.ToLower(wrong), strings.ToLower(name))
	}
	nearest := slices.MinFunc(valid, func(a, b string) int { return distance(a) - distance(b) })
	if distance(nearest) <= max(2, len(wrong)/3) {
		return "did you mean " + nearest + "?"
	}
	return "use one of " + strings.Join(valid, ", ")
}
