package spec

import (
	"cmp"
	"encoding/json"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/base/suggest"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
)

var (
	entryFields = []string{"test", "name", "size", "params", "matrix", "stable", "team", "cluster"}
	memberName  = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,119}$`)
)

// entry is one item of a suite's list of tests.
type entry struct {
	*node
	test, name, team string
	// size is the entry's, or else the suite's.
	size   *node
	params *node
	matrix []axis
	// declared and sizes are the test's own.
	declared, sizes *node
}

// run is an entry with one choice from its matrix.
type run struct {
	*entry
	choice
}

func (r run) fullName() string { return r.name + r.suffix }

func (e *entry) paramNames() []string { return keyNames(e.declared) }

// takes says whether a value of the suite's or of a matrix reaches the test.
func (e *entry) takes(name string) bool {
	return e.declared.get(name) != nil && e.params.get(name) == nil || mentions(e.node, name) || mentions(e.size, name)
}

func (s *suiteResolver) readEntries(root *node) (entries []*entry) {
	tests := root.get("tests")
	if tests.kind != list || len(tests.items) == 0 {
		s.errorf(root.keyOr("tests", root), "tests must be a list of one or more tests")
		return nil
	}
	for _, n := range tests.items {
		if n.kind == scalar {
			n = &node{kind: mapping, line: n.line, keys: []*node{textNode("test")}, items: []*node{n}}
		}
		e := &entry{node: n, size: cmp.Or(n.get("size"), root.get("size")), params: s.mappingOf(n.get("params"), "params")}
		s.decode(n.get("test"), "test", &e.test)
		if e.test == "" {
			s.errorf(n, "give a test's name or file, like `- serve-soak` or `- test: soak.yaml`")
			continue
		}
		s.checkFields(n.keys, entryFields)
		if s.readTest(e) {
			entries = append(entries, e)
		}
	}
	return entries
}

// readTest takes from the test's own file what the entry leaves open.
func (s *suiteResolver) readTest(e *entry) bool {
	source, err := s.tests.Source(e.test)
	if _, reason := verdict.Of(err); err != nil {
		s.errorf(e.node, "%s", reason)
		return false
	} else if IsSuite(source) || IsCollection(source) {
		s.errorf(e.node, "%s is a suite, and a suite lists only tests", e.test)
		return false
	}
	scratch := &resolver{file: e.test, given: map[string]bool{}}
	test := scratch.parse(source)
	if test == nil {
		s.errorf(e.node, "%s", scratch.report())
		return false
	}
	e.declared, e.sizes = scratch.mappingOf(test.get("params"), ""), scratch.mappingOf(test.get("sizes"), "")
	var own protocol.Plan
	scratch.describe(test, &own)
	e.team = own.Team
	e.name = cmp.Or(strings.Trim(notInName.ReplaceAllString(own.Test, "-"), "-._"), "test")
	s.decode(e.get("name"), "name", &e.name)
	s.decode(e.get("team"), "team", &e.team)
	e.team = cmp.Or(e.team, s.suite.Plan.Team)

	for _, key := range e.params.keys {
		if e.declared.get(key.text) == nil {
			s.errorf(key, "%s has no param %s: %s", e.test, key.text, suggest.Hint(key.text, e.paramNames()))
		}
	}
	for _, a := range s.readMatrix(e.get("matrix")) {
		switch _, isSet := s.req.Params[a.name()]; {
		case e.params.get(a.name()) != nil && !e.takes(a.name()):
			s.errorf(a.key, "%s is both a param and in the matrix", a.name())
		case !e.takes(a.name()):
			s.errorf(a.key, "%s has no param %s: %s", e.test, a.name(), suggest.Hint(a.name(), e.paramNames()))
		case isSet && s.values[a.name()] == nil && !hasAxis(s.matrix, a.name()):
			a.values = []*node{textNode(s.set[a.name()]).filledIn(a.key.line, "--set "+a.name())}
		}
		e.matrix = append(e.matrix, a)
	}
	return true
}

func hasAxis(axes []axis, name string) bool {
	return slices.ContainsFunc(axes, func(a axis) bool { return a.name() == name })
}

// expand gives an entry a run for each choice from the axes that reach its test.
func (s *suiteResolver) expand(entries []*entry) (runs []run) {
	lines := map[string]int{}
	for _, e := range entries {
		axes := slices.DeleteFunc(slices.Clone(s.matrix), func(a axis) bool { return !e.takes(a.name()) || hasAxis(e.matrix, a.name()) })
		axes = append(axes, e.matrix...)
		count := 1.0
		for _, a := range axes {
			count *= float64(len(a.values))
		}
		count += float64(len(runs))
		if count > MaxMembers {
			s.errorf(e.node, "a suite has at most %d runs, and with this test it has %.0f", MaxMembers, count)
			return nil
		}
		for _, c := range choices(axes) {
			r := run{e, c}
			// Names become folders, so letter case does not tell them apart.
			switch first, taken := lines[strings.ToLower(r.fullName())]; {
			case !memberName.MatchString(r.fullName()):
				s.errorf(e.node, "%q cannot name a run: give a name of letters, digits, dots, underscores and hyphens, up to 120 with the matrix's values", r.fullName())
			case taken:
				s.errorf(e.node, "the name %s is taken, on line %d: give this test a name of its own", r.fullName(), first)
			}
			lines[strings.ToLower(r.fullName())] = e.line
			runs = append(runs, r)
		}
	}
	return runs
}

// addMember checks a run as its own start will, and adds it to the plan.
func (s *suiteResolver) addMember(r run) {
	s.see(r.values)
	known := len(s.problems)
	member := protocol.SuiteMember{Name: r.fullName(), Team: r.team}
	stable, cluster := true, ""
	req := protocol.Request{Test: r.test, Params: s.paramsOf(r)}
	s.decode(r.get("stable"), "stable", &stable)
	s.decode(r.get("cluster"), "cluster", &cluster)
	s.decode(r.size, "size", &req.Size)
	// A test with no sizes has only one, so a size for the whole suite passes it by.
	if req.Size = cmp.Or(s.req.Size, req.Size); len(r.sizes.keys) == 0 && (s.req.Size != "" || r.get("size") == nil) {
		req.Size = ""
	}
	if cluster != "" {
		req.Cluster = &protocol.ClusterFile{Name: cluster}
	}
	if len(s.problems) > known {
		return
	}
	req, plan, err := s.tests.Resolve(req)
	if _, reason := verdict.Of(err); err != nil {
		for line := range strings.SplitSeq(reason, "\n") {
			s.errorf(r.node, "%s", line)
		}
		return
	}
	member.Test, member.TestDigest, member.Unstable, member.Request = plan.Test, plan.TestDigest, !stable, req
	s.suite.Add(member, plan.LeftOut)
}

// paramsOf lays the entry's params over the suite's and the matrix's, and the request's over all.
func (s *suiteResolver) paramsOf(r run) map[string]json.RawMessage {
	params := map[string]json.RawMessage{}
	for _, name := range r.paramNames() {
		value := s.params[name]
		if own := r.params.get(name); own != nil {
			value = s.filledNode(own, "params."+name)
		}
		if text, isSet := s.set[name]; isSet {
			value = textNode(text)
		}
		if !value.absent() {
			params[name], _ = json.Marshal(asTyped(value)) // It is only text.
		}
	}
	return params
}

// filledNode fills in each ${{ }} of a value, at any depth.
func (s *suiteResolver) filledNode(n *node, field string) *node {
	if n.kind == scalar {
		return cmp.Or(s.fill(n, field, reflect.TypeFor[string]()), &node{})
	}
	filled := &node{kind: n.kind, line: n.line, keys: n.keys}
	for _, item := range n.items {
		filled.items = append(filled.items, s.filledNode(item, field))
	}
	return filled
}
