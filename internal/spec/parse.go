package spec

import (
	"math"
	"regexp"

	"go.yaml.in/yaml/v3"

	"github.com/longhaul-tests/longhaul/internal/base/yamlfile"
)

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
	roots, problems := yamlfile.Parse(source)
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
