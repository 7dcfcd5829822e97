package series

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// The causes of a request that got no reply.
const (
	CauseTimeout    = "timeout"
	CauseConnection = "connection"
)

// mostExamples bounds what travels through workflow histories.
const mostExamples = 20

// addExamples takes the later ones if `replace` is set.
func (t *Aggregator) addExamples(examples map[string]string, replace bool) {
	for _, cause := range slices.Sorted(maps.Keys(examples)) {
		if t.Examples == nil {
			t.Examples = map[string]string{}
		}
		if _, known := t.Examples[cause]; known && replace || !known && len(t.Examples) < mostExamples {
			t.Examples[cause] = examples[cause]
		}
	}
}

// CommonestError words the cause that most failures had, to follow a reason. It is empty if none failed.
func CommonestError(errors map[string]int64, examples map[string]string) string {
	if len(errors) == 0 {
		return ""
	}
	cause := slices.MaxFunc(slices.Sorted(maps.Keys(errors)), func(a, b string) int { return cmp.Compare(errors[a], errors[b]) })
	text := examples[cause]
	if !strings.HasPrefix(text, cause) {
		text = strings.TrimSuffix(cause+": "+text, ": ")
	}
	if errors[cause] == 1 {
		return fmt.Sprintf(" (1 request failed with %s)", text)
	}
	return fmt.Sprintf(" (%d requests failed with %s)", errors[cause], text)
}
