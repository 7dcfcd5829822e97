package spec

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// axis is one param of a matrix, with its values.
type axis struct {
	key    *node
	values []*node
}

func (a axis) name() string { return a.key.text }

func (s *suiteResolver) readMatrix(n *node) (axes []axis) {
	matrix := s.mappingOf(n, "matrix")
	for i, key := range matrix.keys {
		a := axis{key: key, values: matrix.items[i].items}
		s.checkPlain(key, matrix.items[i])
		if matrix.items[i].kind != list {
			s.errorf(key, "matrix.%s: needs a list, like [a, b], not %s", key.text, matrix.items[i].describe())
		} else if err := a.check(); err != nil {
			s.errorf(key, "matrix.%s: %v", key.text, err)
		} else {
			axes = append(axes, a)
		}
	}
	return axes
}

func (a axis) check() error {
	seen := map[string]bool{}
	for _, value := range a.values {
		if value.absent() {
			return errors.New(`has an empty value: write "" for empty text`)
		} else if seen[asTyped(value)] {
			return fmt.Errorf("has %s twice", value.describe())
		}
		seen[asTyped(value)] = true
	}
	if len(seen) == 0 {
		return errors.New("needs one or more values")
	}
	return nil
}

// replace takes the values from a list as --set gives it. Their types are left
// to the tests, so that 2.54.0 can follow 2.9.
func (a *axis) replace(text string) error {
	values, err := readLike(&node{kind: list}, text)
	if err != nil {
		return err
	}
	a.values = values.filledIn(a.key.line, "--set "+a.name()).items
	return a.check()
}

var notInName = regexp.MustCompile(`[^A-Za-z0-9._]+`)

// labels gives each value its part in the name of a run: the value itself or, if
// those would not do, the param's name and a number.
func (a axis) labels() []string {
	const longest = 40
	var labels []string
	for _, value := range a.values {
		label := strings.Trim(notInName.ReplaceAllString(value.text, "-"), "-")
		if label == "" || len(label) > longest || slices.ContainsFunc(labels, func(l string) bool { return strings.EqualFold(l, label) }) {
			labels = nil
			for i := range a.values {
				labels = append(labels, a.name()+strconv.Itoa(i+1))
			}
			break
		}
		labels = append(labels, label)
	}
	return labels
}

// choice is one value of each axis.
type choice struct {
	suffix string
	values map[string]*node
}

// choices multiplies the axes out. The last one changes fastest.
func choices(axes []axis) []choice {
	all := []choice{{values: map[string]*node{}}}
	for _, a := range axes {
		var longer []choice
		for _, c := range all {
			for i, label := range a.labels() {
				values := maps.Clone(c.values)
				values[a.name()] = a.values[i]
				longer = append(longer, choice{c.suffix + "-" + label, values})
			}
		}
		all = longer
	}
	return all
}

// asTyped gives the text that --set would need for a value. A scalar stays as it
// was written, so the version 2.10 does too.
func asTyped(n *node) string {
	if n.kind == scalar {
		return n.text
	}
	quoted := func(item *node) string {
		if text, isText := item.typed.(string); isText {
			return strconv.Quote(text) // YAML has all of Go's escapes.
		}
		return asTyped(item)
	}
	parts := make([]string, len(n.items))
	for i, item := range n.items {
		parts[i] = quoted(item)
		if n.kind == mapping {
			parts[i] = quoted(textNode(n.keys[i].text)) + ": " + parts[i]
		}
	}
	switch n.kind {
	case list:
		return "[" + strings.Join(parts, ", ") + "]"
	case mapping:
		return "{" + strings.Join(parts, ", ") + "}"
	default:
		return "null"
	}
}

// placeholdersIn gives the expression of each ${{ }} in a value, at any depth.
func placeholdersIn(n *node) []string {
	if n == nil {
		return nil
	}
	_, sources, _ := splitPlaceholders(n.text) // One that is not closed is reported where it is filled in.
	for _, item := range n.items {
		sources = append(sources, placeholdersIn(item)...)
	}
	return sources
}

var word = regexp.MustCompile(`\w+`)

// mentions says whether a ${{ }} in a value uses a name.
func mentions(n *node, name string) bool {
	return slices.Contains(word.FindAllString(strings.Join(placeholdersIn(n), " "), -1), name)
}
