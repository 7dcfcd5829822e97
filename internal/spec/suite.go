package spec

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/longhaul-tests/longhaul/internal/base/suggest"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/result"
)

// MaxMembers bounds the runs of a suite, with its matrices multiplied out.
const MaxMembers = 1000

var suiteFields = []string{"name", "description", "team", "params", "matrix", "size", "max_parallel", "timeout", "tests"}

// Tests gives a suite the tests that it lists, by the name or path written there.
type Tests interface {
	Source(test string) (string, error)
	// Resolve completes the request of one run, and gives its plan.
	Resolve(req protocol.Request) (protocol.Request, protocol.Plan, error)
}

// IsYAML says whether a file can be read far enough to tell what it is.
func IsYAML(source string) bool { return new(resolver).parse(source) != nil }

// IsSuite says whether a file lists tests, where a test has steps.
func IsSuite(source string) bool {
	root := new(resolver).parse(source)
	return root != nil && root.get("tests") != nil && root.get("steps") == nil
}

// ResolveSuite gives the runs of the suite file in req.Source that req.Suite
// selects, each found valid. Its errors are like those of Resolve.
func ResolveSuite(req protocol.Request, tests Tests) (protocol.SuitePlan, error) {
	s := &suiteResolver{resolver: &resolver{file: req.Test, given: map[string]bool{}}, req: req, tests: tests, set: map[string]string{}}
	if err := s.read(req.Source, s.resolveSuite); err != nil {
		return protocol.SuitePlan{}, err
	}
	return s.suite, nil
}

type suiteResolver struct {
	*resolver
	req   protocol.Request
	tests Tests
	suite protocol.SuitePlan

	// values and matrix are the suite's own, after the request has changed them.
	values map[string]*node
	matrix []axis
	// set holds the request's other params, which go straight to the tests.
	set map[string]string
}

// resolveSuite returns an error only for a wrong size, param or filter in the request.
func (s *suiteResolver) resolveSuite(root *node) error {
	s.checkTopFields(root, suiteFields)
	if err := s.resolveValues(root); err != nil {
		return err
	}
	s.see(nil)
	plan := protocol.Plan{Version: protocol.PlanVersion, Kind: result.KindSuite, Size: s.req.Size, Params: s.recorded()}
	s.describe(root, &plan)
	plan.Timeout = s.timeout(root.get("timeout"))
	s.suite = protocol.SuitePlan{Plan: plan, MaxParallel: 1}
	s.decode(root.get("max_parallel"), "max_parallel", &s.suite.MaxParallel)
	if s.suite.MaxParallel < 1 {
		s.errorf(root.get("max_parallel"), "max_parallel: must be 1 or more")
	}
	s.suite.MaxParallel = cmp.Or(s.req.Suite.MaxParallel, s.suite.MaxParallel)

	entries := s.readEntries(root)
	if len(s.problems) == 0 {
		s.checkUse(root, entries)
	}
	runs := s.expand(entries)
	if len(s.problems) > 0 {
		return nil
	}
	runs, err := s.selected(runs)
	if err == nil {
		err = s.checkRequest(runs)
	}
	for i := 0; i < len(runs) && err == nil; i++ {
		s.addMember(runs[i])
	}
	return err
}

// resolveValues reads the params and the matrix, and lays the request over them.
func (s *suiteResolver) resolveValues(root *node) error {
	s.values = map[string]*node{}
	params := s.mappingOf(root.get("params"), "params")
	for i, key := range params.keys {
		s.checkPlain(key, params.items[i])
		s.values[key.text] = params.items[i]
	}
	s.matrix = s.readMatrix(root.get("matrix"))
	for _, a := range s.matrix {
		if s.values[a.name()] != nil {
			s.errorf(a.key, "%s is both a param and in the matrix", a.name())
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.req.Params)) {
		text := setText(s.req.Params[name])
		var err error
		if i := slices.IndexFunc(s.matrix, func(a axis) bool { return a.name() == name }); i >= 0 {
			err = s.matrix[i].replace(text)
		} else if like := s.values[name]; like != nil {
			var value *node
			if value, err = readLike(like, text); err == nil {
				s.values[name] = value.filledIn(like.line, "--set "+name)
			}
		} else {
			s.set[name] = text
		}
		if err != nil {
			return fmt.Errorf("the param %s of %s %w", name, s.file, err)
		}
	}
	return nil
}

func (s *suiteResolver) checkPlain(key, value *node) {
	s.checkParamName(key)
	if len(placeholdersIn(value)) > 0 {
		s.errorf(value, "%s takes plain values: use ${{ }} in the params of the test that needs it", key.text)
	}
}

// see makes the suite's params and one choice from a matrix what ${{ }} sees.
func (s *suiteResolver) see(chosen map[string]*node) {
	s.params, s.plan.Params = maps.Clone(s.values), map[string]any{}
	maps.Copy(s.params, chosen)
	for name, value := range s.params {
		s.plan.Params[name] = value.value()
	}
}

// recorded gives the params for the suite's result, as text: only a test knows their types.
func (s *suiteResolver) recorded() map[string]any {
	params := map[string]any{}
	for name, value := range s.values {
		params[name] = asTyped(value)
	}
	for name, text := range s.set {
		params[name] = text
	}
	for _, a := range s.matrix {
		var values []any
		for _, value := range a.values {
			values = append(values, asTyped(value))
		}
		params[a.name()] = values
	}
	return params
}

// checkUse reports a value that reaches no test, which is most likely a misspelt one.
func (s *suiteResolver) checkUse(root *node, entries []*entry) {
	var known []string
	for _, e := range entries {
		known = append(known, e.paramNames()...)
	}
	known = slices.Compact(slices.Sorted(slices.Values(known)))
	if size := root.get("size"); !size.absent() && !slices.ContainsFunc(entries, func(e *entry) bool { return len(e.sizes.keys) > 0 }) {
		s.errorf(size, "size: no test has sizes")
	}
	own := &node{items: []*node{root.get("name"), root.get("description"), root.get("team"), root.get("max_parallel"), root.get("timeout")}}
	for _, field := range []string{"params", "matrix"} {
		for _, key := range s.mappingOf(root.get(field), field).keys {
			if !mentions(own, key.text) && !slices.ContainsFunc(entries, func(e *entry) bool { return e.takes(key.text) }) {
				hint := "each test that has it is given another value"
				if !slices.Contains(known, key.text) {
					hint = suggest.Hint(key.text, known)
				}
				s.errorf(key, "%s: no test takes %s: %s", field, key.text, hint)
			}
		}
	}
}

// selected applies the request's filters. One that matches nothing is an error,
// or a misspelt name would leave a test out of a release's gate.
func (s *suiteResolver) selected(runs []run) ([]run, error) {
	filters := s.req.Suite
	if len(filters.Groups) > 0 || filters.Frequency != "" || filters.Unstable || filters.Runnable {
		return nil, errors.New("--group, --frequency, --unstable and --runnable apply to Ray's release tests, and " + s.file + " is a suite of longhaul's")
	} else if filters.MaxParallel < 0 {
		return nil, errors.New("max_parallel must be 1 or more")
	}
	names, teams := map[string]bool{}, map[string]bool{}
	for _, r := range runs {
		names[r.fullName()], teams[r.team] = true, true
	}
	delete(teams, "")
	for _, pattern := range filters.Only {
		if !slices.ContainsFunc(runs, func(r run) bool { return r.matches(pattern) }) {
			return nil, fmt.Errorf("%s has no test %s: %s", s.file, pattern, suggest.Hint(pattern, slices.Collect(maps.Keys(names))))
		}
	}
	for _, team := range filters.Teams {
		if !teams[team] {
			return nil, fmt.Errorf("%s has no test of the team %s: %s", s.file, team, suggest.Hint(team, slices.Collect(maps.Keys(teams))))
		}
	}
	runs = slices.DeleteFunc(runs, func(r run) bool {
		return len(filters.Only) > 0 && !slices.ContainsFunc(filters.Only, r.matches) || len(filters.Teams) > 0 && !slices.Contains(filters.Teams, r.team)
	})
	if len(runs) == 0 {
		return nil, fmt.Errorf("no test of %s has both one of those names and one of those teams", s.file)
	}
	return runs, nil
}

// matches takes a run's name with or without its matrix values, or a glob of that.
func (r run) matches(pattern string) bool {
	return slices.ContainsFunc([]string{r.name, r.fullName()}, func(name string) bool {
		matched, _ := path.Match(pattern, name) // A malformed pattern matches nothing.
		return matched
	})
}

// checkRequest refuses a size or param of the request that reaches none of the runs, or does not fit one.
func (s *suiteResolver) checkRequest(runs []run) error {
	var params []string
	sized := false
	for _, r := range runs {
		params = append(params, r.paramNames()...)
		if sizes := keyNames(r.sizes); s.req.Size != "" && len(sizes) > 0 {
			sized = true
			if !slices.Contains(sizes, s.req.Size) {
				return fmt.Errorf("%s has no size %s: %s", r.test, s.req.Size, suggest.Hint(s.req.Size, sizes))
			}
		}
	}
	if s.req.Size != "" && !sized {
		return fmt.Errorf("no test of %s has the size %s", s.file, s.req.Size)
	}
	for _, name := range slices.Sorted(maps.Keys(s.set)) {
		if !slices.Contains(params, name) && !slices.ContainsFunc(runs, func(r run) bool { return hasAxis(r.matrix, name) }) {
			known := slices.Concat(params, slices.Collect(maps.Keys(s.suite.Plan.Params)))
			known = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(known))), func(k string) bool { return k == name })
			return fmt.Errorf("no test of %s has the param %s: %s", s.file, name, suggest.Hint(name, known))
		}
		for _, r := range runs {
			if like := r.declared.get(name); like != nil {
				if _, err := readLike(like, s.set[name]); err != nil {
					return fmt.Errorf("the param %s (%s:%d) %w", name, r.test, like.line, err)
				}
			}
		}
	}
	return nil
}
