package spec

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/suggest"
	"github.com/longhaul-tests/longhaul/internal/verdict"
	"github.com/longhaul-tests/longhaul/internal/wire"
	"github.com/longhaul-tests/longhaul/result"
)

// resolveParams lays the size over the defaults and the request over both. It
// returns the size's timeout, if that sets one.
func (r *resolver) resolveParams(root *node, req wire.Request) (*node, error) {
	defaults := map[string]*node{}
	declared := r.mappingOf(root.get("params"), "params")
	for i, key := range declared.keys {
		if !identifier.MatchString(key.text) {
			r.errorf(key, "%q cannot name a param: use letters, digits and underscores", key.text)
		}
		defaults[key.text] = declared.items[i]
	}
	names := slices.Collect(maps.Keys(defaults))
	r.params = maps.Clone(defaults)

	sizes := r.mappingOf(root.get("sizes"), "sizes")
	var timeout *node
	var sizeNames []string
	for i, name := range sizes.keys {
		sizeNames = append(sizeNames, name.text)
		size := r.mappingOf(sizes.items[i], "the size "+name.text)
		for j, key := range size.keys {
			switch _, isParam := defaults[key.text]; {
			case !isParam && key.text != "timeout":
				r.errorf(key, "unknown param %s: %s", key.text, suggest.Hint(key.text, names))
			case name.text != req.Size:
			case isParam:
				r.params[key.text] = size.items[j]
			default:
				timeout = size.items[j]
			}
		}
	}
	if req.Size != "" && !slices.Contains(sizeNames, req.Size) {
		return nil, verdict.Newf(result.ExitUsage, "%s has no size %s: %s", r.file, req.Size, suggest.Hint(req.Size, sizeNames))
	}
	for _, value := range r.params {
		if strings.Contains(value.text, "${{") {
			r.errorf(value, "a param is a plain value: use ${{ }} in the step that needs it")
		}
	}

	for _, name := range slices.Sorted(maps.Keys(req.Params)) {
		like, ok := defaults[name]
		if !ok {
			return nil, verdict.Newf(result.ExitUsage, "%s has no param %s: %s", r.file, name, suggest.Hint(name, names))
		}
		text := string(req.Params[name])
		_ = json.Unmarshal(req.Params[name], &text) // Any other JSON value is read from its own text.
		value, err := readLike(like, text)
		if err != nil {
			return nil, verdict.Newf(result.ExitUsage, "the param %s (%s:%d) %v", name, r.file, like.line, err)
		}
		r.params[name] = value
	}

	r.resolveUnderTest(root.get("under_test"), names)
	return timeout, nil
}

// resolveUnderTest also fixes the params' values. One that names a version is
// text, or the result would show 2.10 as 2.1.
func (r *resolver) resolveUnderTest(n *node, names []string) {
	r.decode(n, "under_test", &r.plan.UnderTest)
	r.plan.Params = map[string]any{}
	for name, value := range r.params {
		r.plan.Params[name] = value.value()
	}
	for _, name := range r.plan.UnderTest {
		if value, ok := r.params[name]; !ok {
			r.errorf(n, "under_test: unknown param %s: %s", name, suggest.Hint(name, names))
		} else if _, isFloat := value.typed.(float64); isFloat {
			r.plan.Params[name] = value.text
		}
	}
}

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

// readLike reads text from the command line as the type of a param's default.
func readLike(like *node, text string) (*node, error) {
	if _, isText := like.typed.(string); isText {
		return textNode(text), nil
	}
	if like.kind == list && !strings.HasPrefix(strings.TrimSpace(text), "[") {
		return readList(like, text)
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
	return value, nil
}

func readList(like *node, text string) (*node, error) {
	element := &node{}
	if len(like.items) > 0 {
		element = like.items[0]
	}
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

func typeName(n *node) string {
	switch n.typed.(type) {
	case int, float64:
		return "a number"
	case bool:
		return "true or false"
	case string:
		return "text"
	default:
		return n.describe()
	}
}
