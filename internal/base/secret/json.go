package secret

import (
	"bytes"
	"encoding/json"
	"slices"
)

// prose are the keys under which longhaul's own types hold text from outside. All other
// strings are names, paths, times and histograms, which a mask would break: a secret can be
// as short as "1", and a variable can hold the user's name.
var prose = []string{
	"reason", "note", "message", "metrics", "perf_metric_name", "perf_metric_names", "errors",
	"examples", "error_examples", "last_error", "fatal", "left", "lacking", "unreachable", "cleanup_error", "problems", "answer",
	"traceback",
}

// given are the keys of what the user wrote, which must come back as it was.
var given = []string{"plan", "params", "labels", "config", "request"}

// shortestInName is the length from which a secret is masked in the name of a figure too.
const shortestInName = 12

// MaskJSON masks the prose in JSON values, and changes no other byte.
func MaskJSON(content []byte) []byte {
	if len(entries()) == 0 {
		return content
	}
	var out []byte
	// path has the latest key of each open object, and "" for a list.
	var path []string
	copied := 0
	for i := 0; i < len(content); i++ {
		switch content[i] {
		case '{', '[':
			path = append(path, "")
		case '}', ']':
			path = path[:max(len(path)-1, 0)]
		case '"':
			from := i
			i = closingQuote(content, from)
			literal := content[from:min(i+1, len(content))]
			under := path
			isKey := len(path) > 0 && bytes.HasPrefix(bytes.TrimSpace(content[from+len(literal):]), []byte(":"))
			if isKey {
				under, path[len(path)-1] = path[:len(path)-1], string(bytes.Trim(literal, `"`))
			}
			if masked := maskString(literal, under, isKey); masked != nil {
				out, copied = append(append(out, content[copied:from]...), masked...), i+1
			}
		}
	}
	if out == nil {
		return content
	}
	return append(out, content[copied:]...)
}

func closingQuote(content []byte, opening int) int {
	i := opening + 1
	for ; i < len(content) && content[i] != '"'; i++ {
		if content[i] == '\\' {
			i++
		}
	}
	return i
}

// maskString gives nil for a string that stays as it is.
func maskString(literal []byte, path []string, isKey bool) []byte {
	outermost := slices.IndexFunc(path, func(key string) bool { return slices.Contains(prose, key) || slices.Contains(given, key) })
	var text string
	if outermost < 0 || slices.Contains(given, path[outermost]) || json.Unmarshal(literal, &text) != nil {
		return nil
	}
	var spans []span
	switch key := path[outermost]; {
	case isKey || key == "perf_metric_name" || key == "perf_metric_names":
		spans = slices.DeleteFunc(find(text, shortestInName), func(s span) bool { return s.to-s.from < shortestInName })
	case key == "metrics":
		// Gates read these, and nothing has cut them: one that ends as a secret begins is no piece of it.
		spans = find(text+"\x00", 0)
	default:
		spans = find(text, 0)
	}
	if len(spans) == 0 {
		return nil
	}
	masked, _ := json.Marshal(replace(text, 0, len(text), spans)) // A string always encodes.
	return masked
}

// MaskValue is MaskJSON for a value that is about to be sent as JSON.
func MaskValue[T any](value T) T {
	encoded, err := json.Marshal(value)
	masked := MaskJSON(encoded)
	var changed T
	if err != nil || bytes.Equal(masked, encoded) || json.Unmarshal(masked, &changed) != nil {
		return value // What cannot be encoded is not sent either.
	}
	return changed
}
