// Package suggest words the help that follows an unknown name.
package suggest

import (
	"slices"
	"strings"
	"unicode/utf8"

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
	if length := utf8.RuneCountInString(wrong); distance(nearest) <= min(max(2, length/3), length-1) {
		return "did you mean " + nearest + "?"
	}
	return "use one of " + strings.Join(valid, ", ")
}
