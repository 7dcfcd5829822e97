package spec

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/base/suggest"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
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
		return nil, verdict.Newf(result.ExitUsage, "%v\n%s", err, r.report())
	} else if err != nil {
		return nil, verdict.New(result.ExitUsage, err.Error())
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
