// Package yamlfile parses the YAML and JSON that users write. It bounds what a
// file can expand to, refuses what YAML would misread in silence, and puts each
// problem on its line in plain words.
package yamlfile

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Limits of a file once its aliases are expanded.
const (
	MaxValues = 100_000
	MaxDepth  = 50
	MaxText   = 1 << 20
)

// Problem is something wrong on a line, which counts from 1.
type Problem struct {
	Line    int
	Message string
}

// In gives the problem as "name:line: cause".
func (p Problem) In(name string) error { return fmt.Errorf("%s:%d: %s", name, p.Line, p.Message) }

// Parse gives the root of each document that is not empty, and every problem that
// it finds. A walk through the roots that follows aliases stays within the limits.
// After a problem of syntax or size there are no roots.
func Parse(text string) ([]*yaml.Node, []Problem) {
	roots, err := parse(text)
	if err != nil {
		return nil, []Problem{explain(err, text)}
	}
	c := checker{checked: map[*yaml.Node]bool{}}
	if strings.Contains(text, "!") {
		c.bangs = bangsIn(text)
	}
	for _, root := range roots {
		if excess := c.walk(root, 0, nil); excess != nil {
			return nil, []Problem{*excess}
		}
	}
	return slices.DeleteFunc(roots, func(root *yaml.Node) bool { return root.ShortTag() == "!!null" }), c.problems
}

func parse(text string) ([]*yaml.Node, error) {
	if root, ok := parseJSON(text); ok {
		return []*yaml.Node{root}, nil
	}
	var roots []*yaml.Node
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return nil, err
		}
		roots = append(roots, document.Content[0])
	}
}

// Target gives the node that an alias stands for, and any other node itself.
func Target(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

// IsMerge says whether a key is <<.
func IsMerge(key *yaml.Node) bool { return key.Kind == yaml.ScalarNode && key.ShortTag() == "!!merge" }

type place struct{ line, column int }

// lineBreak matches what the YAML parser counts as one.
var lineBreak = regexp.MustCompile("\r\n|[\n\r\u0085\u2028\u2029]")

func bangsIn(text string) map[place]bool {
	bangs := map[place]bool{}
	for i, line := range lineBreak.Split(text, -1) {
		for j, c := range []rune(line) {
			if c == '!' {
				bangs[place{i + 1, j + 1}] = true
			}
		}
	}
	return bangs
}

type checker struct {
	values, text int
	// bangs are the places of each "!". The parser drops a lone one without a trace.
	bangs    map[place]bool
	checked  map[*yaml.Node]bool
	problems []Problem
}

func (c *checker) errorf(at *yaml.Node, format string, args ...any) {
	c.problems = append(c.problems, Problem{at.Line, fmt.Sprintf(format, args...)})
}

// walk stops at the first limit that is passed. Alias is the outermost one that led to n.
func (c *checker) walk(n *yaml.Node, depth int, alias *yaml.Node) *Problem {
	c.values, c.text = c.values+1, c.text+len(n.Value)
	if excess := c.excess(depth); excess != "" && alias != nil {
		return &Problem{alias.Line, "with its aliases expanded, " + excess}
	} else if excess != "" {
		return &Problem{n.Line, excess}
	}
	if n.Kind == yaml.AliasNode {
		if alias == nil {
			alias = n
		}
		return c.walk(n.Alias, depth+1, alias)
	}
	if !c.checked[n] {
		c.checked[n] = true
		c.checkTag(n)
		c.checkKeys(n)
	}
	for _, child := range n.Content {
		if excess := c.walk(child, depth+1, alias); excess != nil {
			return excess
		}
	}
	return nil
}

var tooDeep = fmt.Sprintf("the file has more than %d levels", MaxDepth)

func (c *checker) excess(depth int) string {
	switch {
	case depth > MaxDepth:
		return tooDeep
	case c.values > MaxValues:
		return fmt.Sprintf("the file has more than %d values", MaxValues)
	case c.text > MaxText:
		return fmt.Sprintf("the file has more than %d MiB of text", MaxText>>20)
	}
	return ""
}

var plainTags = []string{"!!str", "!!int", "!!float", "!!bool", "!!null", "!!timestamp", "!!map", "!!seq", "!!merge"}

// checkTag finds a negation that YAML has taken for a tag, and tags such as !include, which nothing here acts on.
func (c *checker) checkTag(n *yaml.Node) {
	switch tagged := n.Style&yaml.TaggedStyle != 0; {
	case tagged && !slices.Contains(plainTags, n.Tag):
		c.errorf(n, "YAML reads %.40s as a tag, and longhaul has none: put quotes around a value that starts with !", n.Tag)
	case !tagged && n.Kind == yaml.ScalarNode && n.Value != "" && c.bangs[place{n.Line, n.Column}]:
		c.errorf(n, "YAML drops the ! before %.40q: put quotes around a value that starts with !", n.Value)
	}
}

func (c *checker) checkKeys(n *yaml.Node) {
	if n.Kind != yaml.MappingNode {
		return
	}
	lines := map[string]int{}
	for i := 0; i < len(n.Content); i += 2 {
		at, key := n.Content[i], Target(n.Content[i])
		switch first, repeated := lines[key.Value]; {
		case IsMerge(at):
			c.checkMerge(n.Content[i+1])
		case key.Kind == yaml.MappingNode:
			c.errorf(at, "a key must be plain text, not a mapping; a value that starts with {{ needs a $ before it")
		case key.Kind != yaml.ScalarNode || key.ShortTag() == "!!null":
			c.errorf(at, "a key must be plain text, not a list or nothing")
		case repeated:
			c.errorf(at, "%s is given twice, first on line %d", key.Value, first)
		default:
			lines[key.Value] = at.Line
		}
	}
}

func (c *checker) checkMerge(value *yaml.Node) {
	sources := []*yaml.Node{value}
	if Target(value).Kind == yaml.SequenceNode {
		sources = Target(value).Content
	}
	for _, source := range sources {
		if Target(source).Kind != yaml.MappingNode {
			c.errorf(value, "<< merges mappings, and this is none")
			return
		}
	}
}

// Entries gives a mapping's own keys and values, and then those that it merges
// and does not override. It leaves out what Parse has reported.
func Entries(mapping *yaml.Node) (keys, values []*yaml.Node) {
	given := map[string]bool{}
	var collect func(*yaml.Node)
	collect = func(n *yaml.Node) {
		if n = Target(n); n.Kind == yaml.SequenceNode {
			for _, source := range n.Content {
				collect(source)
			}
			return
		}
		var merged []*yaml.Node
		for i := 0; i < len(n.Content); i += 2 {
			switch key := Target(n.Content[i]); {
			case IsMerge(n.Content[i]):
				merged = append(merged, n.Content[i+1])
			case key.Kind == yaml.ScalarNode && key.ShortTag() != "!!null" && !given[key.Value]:
				given[key.Value] = true
				keys, values = append(keys, key), append(values, Target(n.Content[i+1]))
			}
		}
		for _, source := range merged {
			collect(source)
		}
	}
	collect(mapping)
	return keys, values
}

// At follows keys through mappings. It gives an empty node if they lead nowhere.
func At(n *yaml.Node, path ...string) *yaml.Node {
	for _, name := range path {
		if Target(n).Kind != yaml.MappingNode {
			return &yaml.Node{}
		}
		keys, values := Entries(n)
		i := slices.IndexFunc(keys, func(key *yaml.Node) bool { return key.Value == name })
		if i < 0 {
			return &yaml.Node{}
		}
		n = values[i]
	}
	return n
}
