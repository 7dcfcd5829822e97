package compare

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/result"
)

// Source is what one argument of a comparison holds.
type Source struct {
	runs []sourced
	// folder says that the runs were not named one by one.
	folder bool
	// suite says that they are those of one suite.
	suite bool
}

type sourced struct {
	Run
	// place is a file's path in its folder, without the extension.
	place string
	// origin is the same for two ways to name one run.
	origin string
	// member and unstable are what its suite says of it.
	member   string
	unstable bool
}

// test is what a run is of: a record says so, and a file of Ray's by its name.
func (s sourced) test() string { return cmp.Or(s.Test, path.Base(s.place)) }

func sourcedFrom(run Run, relative string) sourced {
	s := sourced{Run: run, place: strings.TrimSuffix(filepath.ToSlash(relative), filepath.Ext(relative))}
	s.origin = fmt.Sprint(run.ID, run.Attempt, run.StartedAt.UTC(), run.PerfMetrics)
	if run.ID == "" {
		resolved, _ := filepath.EvalSymlinks(run.Name) // A pipe has no such path.
		s.origin, _ = filepath.Abs(cmp.Or(resolved, run.Name))
	}
	return s
}

// SourceOf holds one record.
func SourceOf(record result.Record) Source {
	return Source{runs: []sourced{sourcedFrom(RunOf(record), record.ID)}}
}

// ReadSource reads a file, a run's folder, or every result in a folder and under it.
func ReadSource(name string) (Source, error) {
	if own := filepath.Join(name, "result.json"); isRunFolder(name) {
		name = own
	}
	if info, err := os.Stat(name); err != nil || !info.IsDir() {
		run, err := ReadFile(name)
		return Source{runs: []sourced{sourcedFrom(run, filepath.Base(name))}}, err
	}
	source := Source{folder: true}
	add := func(relative string) error {
		run, err := ReadFile(filepath.Join(name, relative))
		if err == nil && run.Kind == "" {
			source.runs = append(source.runs, sourcedFrom(run, relative))
		} else if !errors.Is(err, errNoResult) {
			return err
		}
		return nil
	}
	err := fs.WalkDir(os.DirFS(name), ".", func(relative string, entry fs.DirEntry, err error) error {
		switch hidden := relative != "." && strings.HasPrefix(path.Base(relative), "."); {
		case err != nil:
			return fmt.Errorf("%s: %w", name, err)
		case hidden && entry.IsDir():
			return fs.SkipDir
		case hidden:
		case isRunFolder(filepath.Join(name, relative)):
			if err := add(path.Join(relative, "result.json")); err != nil || !entry.IsDir() {
				return err
			}
			return fs.SkipDir // Its earlier attempts are not further runs.
		case !entry.IsDir() && strings.EqualFold(path.Ext(relative), ".json"):
			return add(relative)
		}
		return nil
	})
	if err == nil && len(source.runs) == 0 {
		err = fmt.Errorf("%s: no .json file in this folder has perf_metrics", name)
	}
	slices.SortStableFunc(source.runs, func(a, b sourced) int {
		return cmp.Or(a.StartedAt.Compare(b.StartedAt), strings.Compare(byVersion(a.place), byVersion(b.place)))
	})
	return source, err
}

func isRunFolder(dir string) bool {
	return disk.Exists(filepath.Join(dir, "result.json")) && disk.Exists(filepath.Join(dir, "attempt-1"))
}

var digits = regexp.MustCompile(`\d+`)

// byVersion sorts 2.10 after 2.9.
func byVersion(name string) string {
	return digits.ReplaceAllStringFunc(name, func(number string) string { return fmt.Sprintf("%020s", number) })
}

// Pairs gives each run of `now` its runs in the baselines. If `now` is a folder, a test
// that only the baselines have gets a pair too, so that its metrics are missing.
func (f *Finder) Pairs(now Source, baselines []Source) ([]Pair, error) {
	var pairs []Pair
	var tests []string
	// Two suites share the names of their members, and other sources those of tests.
	nameOf := func(run sourced) string {
		if now.suite {
			return run.member
		}
		return run.test()
	}
	for _, run := range now.runs {
		if run.Kind != "" || run.Status == result.Running {
			return nil, unfit(run)
		}
		pair := Pair{New: run.Run, Test: cmp.Or(run.member, run.Test, run.place), Unstable: run.unstable}
		if now.suite && !passed(run) {
			f.notef("%s did not pass", run.Name)
		}
		if slices.ContainsFunc(pairs, func(p Pair) bool { return p.Test == pair.Test }) {
			pair.Test = run.ID
		}
		var all []sourced
		for _, source := range baselines {
			all = append(all, source.runsLike(run, now)...)
		}
		if err := f.fill(&pair, run, all); err != nil {
			return nil, err
		}
		pairs, tests = append(pairs, pair), append(tests, nameOf(run))
	}
	if len(baselines) > 0 && !slices.ContainsFunc(pairs, func(p Pair) bool { return len(p.Baseline) > 0 }) {
		return nil, fmt.Errorf("the baseline has no passing result of the same test as %s", now.runs[0].Name)
	}
	for _, source := range baselines {
		for _, run := range source.runs {
			name := nameOf(run)
			if !now.folder || !source.folder && len(now.runs) == 1 || now.suite && !source.suite || slices.Contains(tests, name) || !passed(run) {
				continue
			}
			if !slices.ContainsFunc(pairs, func(p Pair) bool { return p.Test == name }) {
				pairs = append(pairs, Pair{Test: name, Unstable: run.unstable})
			}
			absent := &pairs[slices.IndexFunc(pairs, func(p Pair) bool { return p.Test == name })]
			absent.Baseline = append(absent.Baseline, run.Run)
		}
	}
	if len(pairs) == 1 && !now.suite {
		pairs[0].Test = ""
	}
	return pairs, nil
}

// passed takes a file of Ray's, which has no status, as one that did.
func passed(run sourced) bool { return run.Status == "" || run.Status == result.Passed }

func unfit(run sourced) error {
	switch {
	case run.Status == result.Running:
		return fmt.Errorf("%s has not ended", run.Name)
	case run.Kind == result.KindSuite && run.Name != run.ID:
		return fmt.Errorf("%s is a suite's file: give its id, %s, and --results", run.Name, run.ID)
	default:
		return fmt.Errorf("%s is a %s: name one of its runs", run.Name, run.Kind)
	}
}

// runsLike picks from a source the runs of the same test as `run`, which is from `now`.
func (s Source) runsLike(run sourced, now Source) []sourced {
	if s.suite || now.suite {
		return s.membersLike(run, now)
	}
	if !s.folder && len(now.runs) == 1 {
		return s.runs
	}
	keep := func(wanted func(sourced) bool) []sourced {
		return slices.DeleteFunc(slices.Clone(s.runs), func(other sourced) bool {
			return s.folder && (!passed(other) || !isRegular(other.Record)) || !wanted(other)
		})
	}
	bothOurs := func(other sourced) bool { return run.Test != "" && other.Test != "" }
	if twin := keep(func(other sourced) bool { return now.folder && !bothOurs(other) && other.place == run.place }); len(twin) > 0 {
		return twin
	}
	same := keep(func(other sourced) bool {
		return other.test() == run.test() && (!bothOurs(other) || other.Size == run.Size)
	})
	if now.folder || slices.ContainsFunc(same, func(other sourced) bool { return other.origin != run.origin }) {
		return same
	}
	// The names tell nothing, as in a folder of monday.json and tuesday.json.
	return keep(func(other sourced) bool {
		return other.origin == run.origin || !bothOurs(other) && slices.ContainsFunc(other.PerfMetrics, func(m result.PerfMetric) bool {
			_, shared := run.Figure(m.Name)
			return shared
		})
	})
}

// fill counts each run once, and the new run itself only if there is no other.
func (f *Finder) fill(pair *Pair, run sourced, baseline []sourced) error {
	seen := map[string]bool{run.origin: slices.ContainsFunc(baseline, func(b sourced) bool { return b.origin != run.origin })}
	for _, old := range baseline {
		switch differs := difference(old.Record, run.Record); {
		case old.Kind != "" || old.Status == result.Running:
			return unfit(old)
		case seen[old.origin]:
			continue
		case !passed(old):
			f.notef("the baseline %s did not pass", old.Name)
		case differs != "" && old.Test != "" && run.Test != "":
			f.notef("the baseline %s %s", old.Name, differs)
		}
		seen[old.origin], pair.Baseline = true, append(pair.Baseline, old.Run)
	}
	return nil
}
