package embedded

import (
	"bytes"
	"encoding/json"
	"slices"
)

// What a payload shows, by its keys. Any other text, list or object is private, so a new
// field is too.
var (
	// shownTexts are shown if they are text.
	shownTexts = []string{
		"id", "run_id", "step_id", "step", "test", "team", "size", "kind", "status", "reason", "note", "message",
		"cleanup_error", "started_at", "ended_at", "timeout",
	}
	// shownFigures are shown whole.
	shownFigures = []string{
		"metrics", "perf_metrics", "perf_metric_names", "errors", "error_examples", "rounds", "segments", "nodes", "load",
		"values", "faults", "missed_faults", "labels", "kept", "traits", "trials",
	}
	// shownInPart hold objects, to which the same rules apply.
	shownInPart = []string{"record", "output", "steps", "gates", "runs", "attempts"}
)

// placeholder stands for the end of a private member's key, and for its value. A reader
// without the home's key can still decode the rest.
const placeholder = ` (sealed)":null`

// part is a range of bytes that the placeholder can replace.
type part struct{ from, to int }

// privateParts finds those of a JSON value, in order.
func privateParts(data []byte) ([]part, error) {
	f := partFinder{data: data, decoder: json.NewDecoder(bytes.NewReader(data))}
	f.decoder.UseNumber()
	err := f.value()
	return f.parts, err
}

type partFinder struct {
	data    []byte
	decoder *json.Decoder
	parts   []part
}

func (f *partFinder) value() error {
	token, err := f.decoder.Token()
	next := f.value
	if token == json.Delim('{') {
		next = f.member
	} else if token != json.Delim('[') {
		return err
	}
	for f.decoder.More() {
		if err := next(); err != nil {
			return err
		}
	}
	_, err = f.decoder.Token()
	return err
}

func (f *partFinder) member() error {
	token, err := f.decoder.Token()
	if err != nil {
		return err
	}
	key, _ := token.(string)
	keyEnd := int(f.decoder.InputOffset())
	if rest := f.data[keyEnd:]; slices.Contains(shownInPart, key) && (bytes.HasPrefix(rest, []byte(":{")) || bytes.HasPrefix(rest, []byte(":[{"))) {
		return f.value()
	}
	var value json.RawMessage
	if err := f.decoder.Decode(&value); err != nil {
		return err
	}
	isText, isEmpty := value[0] == '"', len(value) <= len("{}")
	shown := slices.Contains(shownFigures, key) || isText && slices.Contains(shownTexts, key)
	if !shown && !isEmpty && (isText || value[0] == '{' || value[0] == '[') {
		f.parts = append(f.parts, part{keyEnd - 1, int(f.decoder.InputOffset())})
	}
	return nil
}
