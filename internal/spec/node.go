package spec

import (
	"fmt"
	"maps"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v3"

	"github.com/longhaul-tests/longhaul/internal/base/yamlfile"
)

type nodeKind int

const (
	null nodeKind = iota
	scalar
	list
	mapping
)

// node is a YAML value with aliases and merge keys resolved. A scalar keeps the
// text as it was typed, so the version 2.10 stays 2.10.
type node struct {
	kind nodeKind
	line int
	text string
	// typed is a scalar as YAML reads it: a string, int, float64 or bool.
	typed any
	// items are a list's elements, or a mapping's values in the order of keys.
	keys, items []*node
	// from is set on a value that ${{ }} gave, which is never filled in again.
	from string
}

// get gives a mapping's value, or nil.
func (n *node) get(key string) *node {
	if i := n.index(key); i >= 0 {
		return n.items[i]
	}
	return nil
}

func (n *node) index(key string) int {
	return slices.IndexFunc(n.keys, func(k *node) bool { return k.text == key })
}

// keyOr gives the node of a mapping's key, for its line, or fallback.
func (n *node) keyOr(key string, fallback *node) *node {
	if i := n.index(key); i >= 0 {
		return n.keys[i]
	}
	return fallback
}

func (n *node) absent() bool { return n == nil || n.kind == null }

func (n *node) describe() string {
	return [...]string{null: "nothing", scalar: strconv.Quote(n.text), list: "a list", mapping: "a mapping"}[n.kind]
}

// value converts to the types that expressions and JSON use.
func (n *node) value() any {
	switch n.kind {
	case list:
		values := make([]any, len(n.items))
		for i, item := range n.items {
			values[i] = item.value()
		}
		return values
	case mapping:
		values := make(map[string]any, len(n.items))
		for i, item := range n.items {
			values[n.keys[i].text] = item.value()
		}
		return values
	default:
		return n.typed
	}
}

// filledIn copies n as the value of the expression `from` on a line.
func (n *node) filledIn(line int, from string) *node {
	copied := &node{kind: n.kind, line: line, text: n.text, typed: n.typed, from: from}
	for _, key := range n.keys {
		copied.keys = append(copied.keys, key.filledIn(line, from))
	}
	for _, item := range n.items {
		copied.items = append(copied.items, item.filledIn(line, from))
	}
	return copied
}

// losesDigits is true of a number that would not be written back as it was typed, such as 2.10.
func (n *node) losesDigits() bool { return typeName(n) == aNumber && nodeOf(n.typed).text != n.text }

// asText copies a scalar, or a list of them, with the chosen ones as text.
func (n *node) asText(chosen func(*node) bool) *node {
	copied := *n
	if n.kind == scalar && chosen(n) {
		copied.typed = n.text
	} else if n.kind == list {
		copied.items = nil
		for _, item := range n.items {
			copied.items = append(copied.items, item.asText(chosen))
		}
	}
	return &copied
}

func textNode(text string) *node { return &node{kind: scalar, text: text, typed: text} }

// nodeOf converts the value of an expression.
func nodeOf(value any) *node {
	switch v := value.(type) {
	case nil:
		return &node{}
	case bool, int:
		return &node{kind: scalar, text: fmt.Sprint(v), typed: v}
	case float64:
		if math.IsNaN(v) || math.IsInf(v, 0) {
			return textNode(fmt.Sprint(v))
		}
		return &node{kind: scalar, text: strconv.FormatFloat(v, 'f', -1, 64), typed: v}
	case map[string]any:
		n := &node{kind: mapping}
		for _, key := range slices.Sorted(maps.Keys(v)) {
			n.keys, n.items = append(n.keys, textNode(key)), append(n.items, nodeOf(v[key]))
		}
		return n
	}
	if slice := reflect.ValueOf(value); slice.Kind() == reflect.Slice {
		n := &node{kind: list}
		for _, item := range slice.Seq2() {
			n.items = append(n.items, nodeOf(item.Interface()))
		}
		return n
	}
	return textNode(fmt.Sprint(value))
}

func keyNames(mapping *node) (names []string) {
	for _, key := range mapping.keys {
		names = append(names, key.text)
	}
	return names
}

// descend gives an empty node if the path leads nowhere.
func descend(n *node, path ...string) *node {
	for _, key := range path {
		if n = n.get(key); n == nil {
			return &node{}
		}
	}
	return n
}

func textOf(n *node, path ...string) string { return descend(n, path...).text }

// mappingOf gives an empty mapping for anything that is not one.
func (r *resolver) mappingOf(n *node, what string) *node {
	if n.absent() {
		return &node{kind: mapping}
	}
	if n.kind != mapping {
		r.errorf(n, "%s must be a mapping, not %s", what, n.describe())
		return &node{kind: mapping, line: n.line}
	}
	return n
}

// parse returns nil if the text is not one YAML document.
func (r *resolver) parse(source string) *node {
	documents := r.parseAll(source)
	if len(documents) > 1 {
		r.errorf(documents[1], "a second document starts here: a file holds one test")
	}
	if len(documents) != 1 {
		return nil
	}
	return documents[0]
}

// parseAll gives the documents that are not empty, or none after an error.
func (r *resolver) parseAll(source string) []*node {
	return r.expandAll(yamlfile.Parse(source))
}

func (r *resolver) expandAll(roots []*yaml.Node, problems []yamlfile.Problem) []*node {
	for _, p := range problems {
		r.errorf(&node{line: p.Line}, "%s", p.Message)
	}
	if len(roots) == 0 && len(problems) == 0 {
		r.errorf(&node{}, "the file is empty")
	}
	var documents []*node
	for _, root := range roots {
		documents = append(documents, expand(root))
	}
	return documents
}

func expand(y *yaml.Node) *node {
	y = yamlfile.Target(y)
	n := &node{line: y.Line}
	switch {
	case y.Kind == yaml.SequenceNode:
		n.kind = list
		for _, item := range y.Content {
			n.items = append(n.items, expand(item))
		}
	case y.Kind == yaml.MappingNode:
		n.kind = mapping
		keys, values := yamlfile.Entries(y)
		for i, key := range keys {
			n.keys, n.items = append(n.keys, expand(key)), append(n.items, expand(values[i]))
		}
	case y.ShortTag() != "!!null":
		n.kind, n.text, n.typed = scalar, y.Value, typedScalar(y)
	}
	return n
}

var leadingZero = regexp.MustCompile(`^[-+]?0\d`)

// typedScalar leaves as text what a result could not hold (dates, infinities)
// and what YAML would read as octal.
func typedScalar(y *yaml.Node) any {
	var value any
	if y.Decode(&value) != nil || leadingZero.MatchString(y.Value) {
		return y.Value
	}
	switch v := value.(type) {
	case bool, int:
		return v
	case float64:
		if !math.IsNaN(v) && !math.IsInf(v, 0) {
			return v
		}
	}
	return y.Value
}
