package spec

import (
	"maps"
	"path"
	"slices"

	"github.com/longhaul-tests/longhaul/internal/base/suggest"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
)

// selected applies the request's filters. One that matches nothing is an error,
// or a misspelt name would leave a test out of a release's gate.
func (s *suiteResolver) selected(runs []run) ([]run, error) {
	filters := s.req.Suite
	if filters.MaxParallel < 0 {
		return nil, verdict.New(result.ExitUsage, "max_parallel must be 1 or more")
	}
	names, teams := map[string]bool{}, map[string]bool{}
	for _, r := range runs {
		names[r.fullName()], teams[r.team] = true, true
	}
	delete(teams, "")
	for _, pattern := range filters.Only {
		if !slices.ContainsFunc(runs, func(r run) bool { return r.matches(pattern) }) {
			return nil, verdict.Newf(result.ExitUsage, "%s has no test %s: %s", s.file, pattern, suggest.Hint(pattern, slices.Collect(maps.Keys(names))))
		}
	}
	for _, team := range filters.Teams {
		if !teams[team] {
			return nil, verdict.Newf(result.ExitUsage, "%s has no test of the team %s: %s", s.file, team, suggest.Hint(team, slices.Collect(maps.Keys(teams))))
		}
	}
	runs = slices.DeleteFunc(runs, func(r run) bool {
		return len(filters.Only) > 0 && !slices.ContainsFunc(filters.Only, r.matches) || len(filters.Teams) > 0 && !slices.Contains(filters.Teams, r.team)
	})
	if len(runs) == 0 {
		return nil, verdict.Newf(result.ExitUsage, "no test of %s has both one of those names and one of those teams", s.file)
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
				return verdict.Newf(result.ExitUsage, "%s has no size %s: %s", r.test, s.req.Size, suggest.Hint(s.req.Size, sizes))
			}
		}
	}
	if s.req.Size != "" && !sized {
		return verdict.Newf(result.ExitUsage, "no test of %s has the size %s", s.file, s.req.Size)
	}
	for _, name := range slices.Sorted(maps.Keys(s.set)) {
		if !slices.Contains(params, name) && !slices.ContainsFunc(runs, func(r run) bool { return hasAxis(r.matrix, name) }) {
			known := slices.Concat(params, slices.Collect(maps.Keys(s.suite.Plan.Params)))
			known = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(known))), func(k string) bool { return k == name })
			return verdict.Newf(result.ExitUsage, "no test of %s has the param %s: %s", s.file, name, suggest.Hint(name, known))
		}
		for _, r := range runs {
			if like := r.declared.get(name); like != nil {
				if _, err := readLike(like, s.set[name]); err != nil {
					return verdict.Newf(result.ExitUsage, "the param %s (%s:%d) %v", name, r.test, like.line, err)
				}
			}
		}
	}
	return nil
}
