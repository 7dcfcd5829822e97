package spec

import (
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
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
