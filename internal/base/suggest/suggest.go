// Package suggest words the help that follows an unknown name.
package suggest

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
)

// Hint offers the valid name nearest to a wrong one or, if none is near, lists them.
func Hint(wrong string, valid []string) string {
	const most = 50
	if nearest, ok := Nearest(wrong, valid); ok {
		return "did you mean " + nearest + "?"
	}
	valid = slices.Sorted(slices.Values(valid))
	switch {
	case len(valid) == 0:
		return "there are none"
	case len(valid) > most:
		return fmt.Sprintf("use one of %s and %d more", strings.Join(valid[:most], ", "), len(valid)-most)
	}
	return "use one of " + strings.Join(valid, ", ")
}

// Nearest gives the valid name that a wrong one is most likely a slip for, if there is one.
func Nearest(wrong string, valid []string) (nearest string, ok bool) {
	// The distance takes time by the product of two lengths.
	const longest = 100
	length := utf8.RuneCountInString(wrong)
	least := min(max(2, length/3), length-1)
	for _, name := range valid {
		if length > longest || len(name) > 2*longest {
			continue
		}
		distance := levenshtein.ComputeDistance(strings.ToLower(wrong), strings.ToLower(name))
		if distance < least || distance == least && (!ok || name < nearest) {
			nearest, least, ok = name, distance, true
		}
	}
	return nearest, ok
}
