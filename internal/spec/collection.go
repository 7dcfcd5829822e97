package spec

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/base/suggest"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/spec/rayrelease"
	"github.com/longhaul-tests/longhaul/result"
)

// CollectionFiles gives a collection of Ray's release tests what lies around its file.
type CollectionFiles interface {
	rayrelease.Files
	// Load completes the request of one run, whose paths start at Dir, and gives its plan.
	Load(protocol.Request) (protocol.Request, protocol.Plan, error)
}

// IsCollection says whether a file is in the format of Ray's release_tests.yaml. A list of steps is not.
func IsCollection(source string) bool {
	root := new(resolver).parse(source)
	return root != nil && root.kind == list && slices.ContainsFunc(root.items, func(n *node) bool { return n.get("name") != nil })
}

// ResolveCollection is ResolveSuite for such a file.
func ResolveCollection(req protocol.Request, files CollectionFiles) (suite protocol.SuitePlan, err error) {
	r := &resolver{file: req.Test, given: map[string]bool{}}
	var definitions []definition
	if err := r.read(req.Source, func(root *node) error { definitions = r.expandCollection(root); return nil }); err != nil {
		return suite, err
	}
	chosen, err := chooseTests(definitions, req)
	if err != nil {
		return suite, verdict.Newf(result.ExitUsage, "%s %v", req.Test, err)
	}
	suite = protocol.SuitePlan{MaxParallel: cmp.Or(req.Suite.MaxParallel, 1), Plan: protocol.Plan{
		Version: protocol.PlanVersion, Kind: result.KindSuite, Size: req.Size, Params: map[string]any{},
		Description: fmt.Sprintf("%d of the file's %d release tests.", len(chosen), len(definitions)),
	}}
	r.describe(&node{}, &suite.Plan)
	for name, value := range req.Params {
		if !slices.Contains(rayrelease.Params, name) {
			return suite, verdict.Newf(result.ExitUsage, "a release test has no param %s: %s", name, suggest.Hint(name, rayrelease.Params))
		}
		suite.Plan.Params[name] = setText(value)
	}
	cluster, err := rayrelease.ReadCluster(req.Cluster, files)
	if err != nil {
		return suite, verdict.New(result.ExitInvalidInput, err.Error())
	}
	for _, test := range chosen {
		if err := addRuns(&suite, req, test, cluster, files); err != nil {
			return suite, err
		}
	}
	if len(suite.Members) == 0 || len(suite.Members) > MaxMembers {
		err = verdict.Newf(result.ExitUsage, "a suite has from 1 to %d runs, and this choice from %s has %d", MaxMembers, req.Test, len(suite.Members))
	}
	return suite, err
}

// addRuns fails only for a mistake in the request.
func addRuns(suite *protocol.SuitePlan, req protocol.Request, test rayrelease.Test, cluster rayrelease.Cluster, files CollectionFiles) error {
	member := protocol.SuiteMember{Name: test.Name, Test: test.Name, Team: test.Team, Unstable: !test.IsStable()}
	run := protocol.Request{Test: test.Name + ".yaml", Params: req.Params}
	if test.IsSmoke {
		run.Size = "smoke"
	}
	var plan protocol.Plan
	var err error
	if run.Source, err = rayrelease.Translate(test, cluster, files); err == nil {
		run, plan, err = files.Load(run)
	}
	switch code, reason := verdict.Of(err); {
	case code == result.ExitUsage:
		return err
	case err != nil:
		_, lacking := errors.AsType[rayrelease.Needs](err)
		member.Unstable = member.Unstable || lacking && req.Suite.Runnable
		member.Unrunnable, member.Request.Size = reason, run.Size
	default:
		member.Request, member.TestDigest = run, plan.TestDigest
	}
	for i := range min(max(test.RepeatedRun, 1), MaxMembers+1) {
		if test.RepeatedRun > 1 {
			member.Name = fmt.Sprint(test.Name, ".", i)
		}
		// Ray lets two tests have one name.
		for slices.ContainsFunc(suite.Members, func(m protocol.SuiteMember) bool { return strings.EqualFold(m.Name, member.Name) }) {
			member.Name += "-again"
		}
		suite.Add(member, plan.LeftOut)
	}
	return nil
}

// definition is one test, at both its sizes.
type definition struct {
	full  rayrelease.Test
	smoke *rayrelease.Test
}

// chooseTests refuses a filter that matches nothing, as a suite does. Its error follows the file's name.
func chooseTests(all []definition, req protocol.Request) (chosen []rayrelease.Test, _ error) {
	want := req.Suite
	if req.Size != "" && req.Size != "smoke" {
		return nil, fmt.Errorf("has no size %s, only smoke", req.Size)
	}
	for _, filter := range []struct {
		what   string
		values []string
		of     func(rayrelease.Test) string
	}{
		{"name", want.Only, func(t rayrelease.Test) string { return t.Name }},
		{"team", want.Teams, func(t rayrelease.Test) string { return t.Team }},
		{"group", want.Groups, func(t rayrelease.Test) string { return t.Group }},
	} {
		known := map[string]bool{}
		for _, d := range all {
			known[filter.of(d.full)] = true
		}
		names := slices.Sorted(maps.Keys(known))
		for _, pattern := range filter.values {
			if !slices.ContainsFunc(names, func(name string) bool { return isNamed(name, pattern) }) {
				return nil, fmt.Errorf("has no test with the %s %s: %s", filter.what, pattern, suggest.Hint(pattern, names))
			}
		}
		all = slices.DeleteFunc(slices.Clone(all), func(d definition) bool {
			return len(filter.values) > 0 && !slices.ContainsFunc(filter.values, func(pattern string) bool { return isNamed(filter.of(d.full), pattern) })
		})
	}
	for _, d := range all {
		due := slices.Contains([]string{"", "any", d.full.Frequency}, want.Frequency)
		switch {
		case !d.full.IsStable() && !want.Unstable && !slices.Contains(want.Only, d.full.Name):
		case d.smoke != nil && (due && req.Size != "" || !due && d.smoke.Frequency == want.Frequency):
			chosen = append(chosen, *d.smoke)
		case due:
			chosen = append(chosen, d.full)
		}
	}
	switch {
	case len(chosen) == 0:
		return nil, fmt.Errorf("has no stable test that fits the choice: see --unstable, and --frequency, which is any, %s", strings.Join(rayrelease.Frequencies, ", "))
	case req.Size != "" && !slices.ContainsFunc(chosen, func(t rayrelease.Test) bool { return t.IsSmoke }):
		return nil, errors.New("has no smoke_test for the chosen tests")
	}
	return chosen, nil
}

// isNamed takes a glob of a name, with or without its suffix.
func isNamed(name, pattern string) bool {
	stem, _, _ := strings.Cut(name, ".")
	matched, _ := path.Match(pattern, name) // A malformed pattern matches nothing.
	return matched || pattern == stem || pattern == name
}
