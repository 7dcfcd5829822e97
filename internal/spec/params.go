package spec

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/base/suggest"
	"github.com/longhaul-tests/longhaul/internal/protocol"
)

// resolveParams lays the size over the defaults and the request over both. It
// returns the size's timeout, if that sets one.
func (r *resolver) resolveParams(root *node, req protocol.Request) (*node, error) {
	defaults := r.declaredParams(root.get("params"))
	names := slices.Collect(maps.Keys(defaults))
	r.params = maps.Clone(defaults)
	r.decode(root.get("under_test"), "under_test", &r.plan.UnderTest)
	for _, name := range r.plan.UnderTest {
		if defaults[name] == nil {
			r.errorf(root.get("under_test"), "under_test: unknown param %s: %s", name, r.hint(name, names))
		}
	}

	timeout, err := r.applySize(root.get("sizes"), req.Size, names)
	errs := []error{err}
	for _, name := range slices.Sorted(maps.Keys(req.Params)) {
		if like, ok := defaults[name]; ok {
			errs = append(errs, r.set(name, like, req.Params[name]))
		} else {
			errs = append(errs, fmt.Errorf("%s has no param %s: %s", r.file, name, suggest.Hint(name, names)))
		}
	}
	if err := errors.Join(errs...); err != nil && len(r.problems) > 0 {
		// The file's own mistake may be why a param or size is not found.
		return nil, fmt.Errorf("%w\n%s", err, r.report())
	} else if err != nil {
		return nil, err
	}

	r.plan.Params = map[string]any{}
	for name, value := range r.params {
		_, likeText := defaults[name].typed.(string)
		underTest, isVersion := slices.Contains(r.plan.UnderTest, name), versionName.MatchString(name)
		if likeText || underTest || isVersion {
			value = value.asText((*node).losesDigits)
		}
		// In the result, versions are text whatever their digits, so that they compare alike.
		r.params[name] = value
		if underTest && value.kind != list || isVersion && value.kind == list {
			value = value.asText(func(n *node) bool { _, isFloat := n.typed.(float64); return isFloat })
		}
		r.plan.Params[name] = value.value()
	}
	return timeout, nil
}

// versionName marks a param that is a version, as under_test does. As a number, 2.10 would be 2.1.
var versionName = regexp.MustCompile(`(?i)(^|_)versions?$`)

func (r *resolver) declaredParams(n *node) map[string]*node {
	defaults := map[string]*node{}
	declared := r.mappingOf(n, "params")
	if len(declared.keys) > maxParams {
		r.errorf(n, "a test has at most %d params, and this has %d", maxParams, len(declared.keys))
	}
	for i, key := range declared.keys[:min(len(declared.keys), maxParams)] {
		r.checkParamName(key)
		r.checkPlain(declared.items[i])
		defaults[key.text] = declared.items[i]
	}
	return defaults
}

func (r *resolver) checkParamName(key *node) {
	if !identifier.MatchString(key.text) {
		r.errorf(key, "%q cannot name a param: use letters, digits and underscores", key.text)
	}
}

func (r *resolver) checkPlain(value *node) {
	if strings.Contains(value.text, "${{") {
		r.errorf(value, "a param is a plain value: use ${{ }} in the step that needs it")
	}
	for _, item := range value.items {
		r.checkPlain(item)
	}
}

// applySize checks every size, and takes the params of the chosen one.
func (r *resolver) applySize(n *node, chosen string, params []string) (timeout *node, _ error) {
	sizes := r.mappingOf(n, "sizes")
	for i, name := range sizes.keys {
		size := r.mappingOf(sizes.items[i], "the size "+name.text)
		for j, key := range size.keys {
			switch _, isParam := r.params[key.text]; {
			case !isParam && key.text != "timeout":
				r.errorf(key, "unknown param %s: %s", key.text, r.hint(key.text, params))
			case name.text != chosen:
			case isParam:
				r.checkPlain(size.items[j])
				r.params[key.text] = size.items[j]
			default:
				timeout = size.items[j]
			}
		}
	}
	if names := keyNames(sizes); chosen != "" && !slices.Contains(names, chosen) {
		return nil, fmt.Errorf("%s has no size %s: %s", r.file, chosen, suggest.Hint(chosen, names))
	}
	return timeout, nil
}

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
