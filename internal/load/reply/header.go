package reply

import (
	"bytes"
	"slices"
	"strings"
)

// header has a line "Name: value" for each field. Few are ever read, so it is not parsed beforehand.
type header []byte

// get joins the values of several lines with commas, as HTTP does.
func (h header) get(name string) (value []byte) {
	for line := range bytes.Lines(h) {
		if len(line) <= len(name) || line[len(name)] != ':' || !equalFold(line[:len(name)], name) {
			continue
		}
		if more := bytes.TrimSpace(line[len(name)+1:]); len(value) == 0 {
			value = more
		} else {
			value = slices.Concat(value, []byte(", "), more)
		}
	}
	return value
}

// all gives the values by their names in lower case.
func (h header) all() map[string]any {
	values := map[string]any{}
	for line := range strings.Lines(string(h)) {
		name, value, _ := strings.Cut(line, ":")
		name, value = strings.ToLower(name), strings.TrimSpace(value)
		if earlier, ok := values[name].(string); ok {
			value = earlier + ", " + value
		}
		values[name] = value
	}
	return values
}

func equalFold(text []byte, word string) bool {
	return len(text) == len(word) && bytes.EqualFold(text, []byte(word))
}
