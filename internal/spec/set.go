package spec

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// set gives a param the value from --set.
func (r *resolver) set(name string, like *node, given json.RawMessage) error {
	text := setText(given)
	value, err := readLike(like, text)
	if err != nil && (slices.Contains(r.plan.UnderTest, name) || versionName.MatchString(name)) {
		// After 2.9 may come 2.9.1, or nightly.
		value, err = readLike(like.asText(func(n *node) bool { return typeName(n) == aNumber }), text)
	}
	if err != nil {
		return fmt.Errorf("the param %s (%s:%d) %w", name, r.file, like.line, err)
	}
	r.params[name] = value
	return nil
}

// setText gives a request's param as it would be typed after --set.
func setText(given json.RawMessage) string {
	text := string(given)
	_ = json.Unmarshal(given, &text) // Any other JSON value is read from its own text.
	return text
}

// readLike reads text from the command line as the type of a param's default.
func readLike(like *node, text string) (*node, error) {
	if _, isText := like.typed.(string); isText {
		return textNode(text), nil
	}
	if like.kind == list && !strings.HasPrefix(strings.TrimSpace(text), "[") {
		return readList(like, text)
	}
	if truth, ok := truths[strings.ToLower(text)]; ok && typeName(like) == aTruth {
		return nodeOf(truth), nil
	}
	scratch := &resolver{}
	value := scratch.parse(text)
	if len(scratch.problems) > 0 || value.kind == scalar && value.text != strings.TrimSpace(text) {
		value = textNode(text) // Comments, quotes and anchors are not YAML here.
	}
	if want := typeName(like); like.kind != null && typeName(value) != want {
		return nil, fmt.Errorf("is %s, and %q is not", want, text)
	}
	if like.kind == null && value.kind == mapping {
		return textNode(text), nil
	}
	element := elementOf(like)
	for i, item := range value.items {
		if like.kind == list && element.kind == scalar && item.kind == scalar {
			var err error
			if value.items[i], err = readLike(element, item.text); err != nil {
				return nil, fmt.Errorf("is a list in which each value %w", err)
			}
		}
	}
	return value, nil
}

// elementOf gives what a list's items are like, or nothing if they are of several types.
func elementOf(like *node) *node {
	if len(like.items) == 0 || slices.ContainsFunc(like.items, func(item *node) bool { return typeName(item) != typeName(like.items[0]) }) {
		return &node{}
	}
	return like.items[0]
}

func readList(like *node, text string) (*node, error) {
	element := elementOf(like)
	values := &node{kind: list}
	for part := range strings.FieldsFuncSeq(text, func(c rune) bool { return c == ',' }) {
		value, err := readLike(element, strings.TrimSpace(part))
		if err != nil {
			return nil, fmt.Errorf("is a list in which each value %w", err)
		}
		values.items = append(values.items, value)
	}
	return values, nil
}

const aNumber, aTruth = "a number", "true or false"

func typeName(n *node) string {
	switch n.typed.(type) {
	case int, float64:
		return aNumber
	case bool:
		return aTruth
	case string:
		return "text"
	default:
		return n.describe()
	}
}
