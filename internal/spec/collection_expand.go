package spec

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/base/suggest"
	"github.com/longhaul-tests/longhaul/internal/spec/rayrelease"
)

// expandCollection applies defaults, variations and matrices.
func (r *resolver) expandCollection(root *node) (all []definition) {
	defaults := &node{kind: mapping}
	for _, item := range root.items {
		entry := r.mappingOf(item, "a test")
		if textOf(entry, "name") == "DEFAULTS" {
			defaults = entry.without("name")
			continue
		}
		entry = merged(defaults, entry)
		tests := []*node{entry}
		switch variations, matrix := entry.get("variations"), entry.get("matrix"); {
		case variations != nil && matrix != nil:
			r.errorf(entry, "a test has variations or a matrix, not both")
			continue
		case variations != nil:
			tests = r.variationsOf(entry.without("variations"), variations)
		case matrix != nil:
			tests = r.matrixOf(entry.without("matrix"), matrix)
		}
		for _, test := range tests {
			d := definition{full: r.releaseTest(test.without("smoke_test"))}
			if smoke := test.get("smoke_test"); !smoke.absent() {
				smoke = r.mappingOf(smoke, "smoke_test")
				r.checkFields(smoke.keys, []string{"frequency", "run", "cluster", "working_dir", "env", "alert"})
				d.smoke = new(r.releaseTest(merged(test.without("smoke_test"), smoke)))
				d.smoke.IsSmoke = true
			}
			all = append(all, d)
		}
	}
	return all
}

func (r *resolver) variationsOf(entry, variations *node) (tests []*node) {
	if variations.kind != list || len(variations.items) == 0 {
		r.errorf(variations, "variations must be a list of one or more")
	}
	for _, variation := range variations.items {
		suffix := textOf(variation, "__suffix__")
		if suffix == "" {
			r.errorf(variation, "a variation needs a __suffix__")
			continue
		}
		name := &node{kind: mapping, line: variation.line, keys: []*node{textNode("name")}, items: []*node{textNode(textOf(entry, "name") + "." + suffix)}}
		tests = append(tests, merged(merged(entry, variation.without("__suffix__")), name))
	}
	return tests
}

func (r *resolver) matrixOf(entry, matrix *node) (tests []*node) {
	r.checkFields(r.mappingOf(matrix, "matrix").keys, []string{"setup", "adjustments"})
	setup := r.mappingOf(matrix.get("setup"), "matrix.setup")
	tests = []*node{entry}
	for i, variable := range setup.keys {
		values := setup.items[i]
		if values.kind != list || len(values.items) == 0 || len(tests)*len(values.items) > MaxMembers {
			r.errorf(variable, "%s must be a list of one or more values, and a matrix has at most %d tests", variable.text, MaxMembers)
			return nil
		}
		var more []*node
		for _, test := range tests {
			for _, value := range values.items {
				more = append(more, substituted(test, variable.text, value))
			}
		}
		tests = more
	}
	for _, adjustment := range descend(matrix, "adjustments").items {
		test, with := entry, descend(adjustment, "with")
		if !slices.Equal(slices.Sorted(slices.Values(keyNames(with))), slices.Sorted(slices.Values(keyNames(setup)))) {
			r.errorf(adjustment, "an adjustment's `with` must name exactly these: %s", strings.Join(keyNames(setup), ", "))
		}
		for i, variable := range with.keys {
			test = substituted(test, variable.text, with.items[i])
		}
		tests = append(tests, test)
	}
	return tests
}

var matrixVariable = regexp.MustCompile(`\{\{\s*(\w+)\s*\}\}`)

// substituted writes a value as Python does.
func substituted(n *node, variable string, value *node) *node {
	copied := *n
	if text, isText := n.typed.(string); isText {
		copied.text = matrixVariable.ReplaceAllStringFunc(text, func(match string) string {
			if strings.Trim(match, "{} \t") != variable {
				return match
			}
			return cmp.Or(map[any]string{true: "True", false: "False", nil: "None"}[value.typed], value.text)
		})
		copied.typed = copied.text
	}
	copied.items = nil
	for _, item := range n.items {
		copied.items = append(copied.items, substituted(item, variable, value))
	}
	return &copied
}

// merged joins mappings key by key. Anything else replaces what is below it.
func merged(base, over *node) *node {
	if base == nil || base.kind != mapping || over.kind != mapping {
		return over
	}
	both := &node{kind: mapping, line: over.line, keys: slices.Clone(base.keys), items: slices.Clone(base.items)}
	for i, key := range over.keys {
		if at := both.index(key.text); at >= 0 {
			both.keys[at], both.items[at] = key, merged(both.items[at], over.items[i])
		} else {
			both.keys, both.items = append(both.keys, key), append(both.items, over.items[i])
		}
	}
	return both
}

func (n *node) without(key string) *node {
	copied := *n
	if i := n.index(key); i >= 0 {
		copied.keys, copied.items = slices.Delete(slices.Clone(n.keys), i, i+1), slices.Delete(slices.Clone(n.items), i, i+1)
	}
	return &copied
}

var releaseTestName = regexp.MustCompile(`^\w[\w.= -]{0,139}$`)

func (r *resolver) releaseTest(n *node) (test rayrelease.Test) {
	// The other fields of a cluster are Anyscale's.
	cluster := r.mappingOf(n.get("cluster"), "cluster")
	r.decode(n.without("cluster"), "test", &test)
	r.decode(cluster.get("cluster_compute"), "cluster.cluster_compute", &test.Compute)
	r.decode(cluster.get("ray_version"), "cluster.ray_version", &test.RayVersion)
	r.decode(cluster.get("byod"), "cluster.byod", &test.BYOD)
	for _, field := range [][2]string{
		{"team", test.Team}, {"working_dir", test.WorkingDir}, {"frequency", test.Frequency}, {"cluster.cluster_compute", test.Compute}, {"run.script", test.Run.Script},
	} {
		if field[1] == "" {
			r.errorf(n, "the test %s has no %s", test.Name, field[0])
		}
	}
	s := section{r, &node{text: test.Name, line: n.line}, n}
	s.require(releaseTestName.MatchString(test.Name), "name", "has up to 140 letters, digits, spaces and _ . - =")
	s.require(test.Run.Timeout > 0, "run", "needs a timeout in seconds")
	s.require(test.Frequency == "" || slices.Contains(rayrelease.Frequencies, test.Frequency), "frequency", "%s", suggest.Hint(test.Frequency, rayrelease.Frequencies))
	s.require(test.Alert == "" || slices.Contains(rayrelease.Alerts, test.Alert), "alert", "%s", suggest.Hint(test.Alert, rayrelease.Alerts))
	return test
}
