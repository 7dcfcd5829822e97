package spec

import (
	"errors"
	"io"
	"math"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Limits of a file once its aliases are expanded.
const (
	maxNodes = 50_000
	maxDepth = 50
)

var yamlErrorLine = regexp.MustCompile(`^yaml: line (\d+): (.*)`)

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
	var documents []*node
	decoder := yaml.NewDecoder(strings.NewReader(source))
	e := expander{resolver: r}
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			r.syntaxError(err, source)
			return nil
		}
		switch n := e.expand(document.Content[0], 0); {
		case e.tooLarge:
			r.errorf(n, "with its aliases expanded, the file has more than %d values or %d levels", maxNodes, maxDepth)
			return nil
		case !n.absent():
			documents = append(documents, n)
		}
	}
	if len(documents) == 0 {
		r.errorf(&node{}, "the file is empty")
	}
	return documents
}

var bracedPlaceholder = regexp.MustCompile(`^[^"'#$]*[{\[][^"']*\$\{\{`)

// likelyCause knows the mistakes that the parser's own words do not explain.
func likelyCause(line string) string {
	switch {
	case bracedPlaceholder.MatchString(line):
		return `inside { } or [ ], put quotes around "${{ … }}"`
	case strings.HasPrefix(strings.TrimLeft(line, " "), "\t"):
		return "a tab indents this line: YAML needs spaces"
	case strings.Contains(line, ":\u00a0"):
		return "a no-break space follows the colon: type a plain one"
	case strings.HasPrefix(line, "```"):
		return "remove the Markdown fence around the file"
	default:
		return ""
	}
}

func (r *resolver) syntaxError(err error, source string) {
	at, message := &node{}, strings.TrimPrefix(err.Error(), "yaml: ")
	if match := yamlErrorLine.FindStringSubmatch(err.Error()); match != nil {
		at.line, _ = strconv.Atoi(match[1])
		message = match[2]
	}
	// The parser may name a line beside the one that is wrong.
	lines, named := strings.Split(source, "\n"), max(at.line, 1)
	for _, line := range []int{named, named + 1, named - 1} {
		if line < 1 || line > len(lines) {
			continue
		}
		if cause := likelyCause(lines[line-1]); cause != "" {
			at.line, message = line, cause
			break
		}
	}
	r.errorf(at, "not valid YAML: %s", message)
}

type expander struct {
	*resolver
	nodes    int
	tooLarge bool
}

func (e *expander) expand(y *yaml.Node, depth int) *node {
	n := &node{line: y.Line}
	if e.nodes++; e.nodes > maxNodes || depth > maxDepth {
		e.tooLarge = true
	}
	if e.tooLarge {
		return n
	}
	switch y.Kind {
	case yaml.AliasNode:
		return e.expand(y.Alias, depth+1)
	case yaml.SequenceNode:
		n.kind = list
		for _, item := range y.Content {
			n.items = append(n.items, e.expand(item, depth+1))
		}
	case yaml.MappingNode:
		e.expandMapping(n, y, depth)
	default:
		if y.ShortTag() != "!!null" {
			n.kind, n.text, n.typed = scalar, y.Value, typedScalar(y)
		}
	}
	return n
}

func (e *expander) expandMapping(n *node, y *yaml.Node, depth int) {
	n.kind = mapping
	lines := map[string]int{}
	var merged []*node
	for i := 0; i < len(y.Content); i += 2 {
		key, value := e.expand(y.Content[i], depth+1), e.expand(y.Content[i+1], depth+1)
		first, repeated := lines[key.text]
		switch isMerge := y.Content[i].ShortTag() == "!!merge"; {
		case e.tooLarge:
		case isMerge && value.kind == list:
			merged = append(merged, value.items...)
		case isMerge:
			merged = append(merged, value)
		case key.kind != scalar:
			e.errorf(key, "a key must be plain text, not %s", key.describe())
		case repeated:
			e.errorf(key, "%s is given twice, first on line %d", key.text, first)
		default:
			lines[key.text] = key.line
			n.keys, n.items = append(n.keys, key), append(n.items, value)
		}
	}
	for _, source := range merged {
		if source.kind != mapping {
			e.errorf(source, "<< merges mappings, not %s", source.describe())
		}
		for i, key := range source.keys {
			if _, given := lines[key.text]; !given {
				lines[key.text] = key.line
				n.keys, n.items = append(n.keys, key), append(n.items, source.items[i])
			}
		}
	}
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
