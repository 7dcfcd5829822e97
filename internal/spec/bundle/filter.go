package bundle

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/gitignore"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/base/text"
	"github.com/longhaul-tests/longhaul/step"
)

// filter decides on one entry of a shipped folder.
type filter struct {
	// path leads from that folder to the entry.
	path                      []string
	include, exclude, ignored []gitignore.Pattern
	// named has the parts of the patterns of include.
	named []string
	// out says that a folder above it is left out.
	out bool
}

func newFilter(own step.Filter) (f filter) {
	for _, pattern := range own.Include {
		f.include, f.named = append(f.include, gitignore.ParsePattern(pattern, nil)), append(f.named, strings.Split(pattern, "/")...)
	}
	for _, pattern := range own.Exclude {
		f.exclude = append(f.exclude, gitignore.ParsePattern(pattern, nil))
	}
	return f
}

func (f filter) below(name string) filter {
	f.path = append(slices.Clip(f.path), name)
	return f
}

// withRulesOf adds a folder's ignore files, which apply to all below it.
func (f filter) withRulesOf(folder string) (filter, error) {
	for _, name := range []string{".gitignore", ".rayignore"} {
		content, err := os.ReadFile(filepath.Join(folder, name))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return f, err
		}
		for line := range strings.SplitSeq(text.WithLF(content), "\n") {
			if strings.TrimSpace(line) != "" && !strings.HasPrefix(line, "#") {
				f.ignored = append(slices.Clip(f.ignored), gitignore.ParsePattern(line, f.path))
			}
		}
	}
	return f, nil
}

// leavesOut never does so with what a test names itself. Final says that nothing below it is included either.
func (f filter) leavesOut(source string, isDir bool) (out, final bool) {
	if len(f.path) == 0 {
		return false, false
	}
	matches := func(patterns []gitignore.Pattern) bool { return gitignore.NewMatcher(patterns).Match(f.path, isDir) }
	name := filepath.Base(source)
	private := strings.HasPrefix(name, ".") || strings.HasSuffix(name, ".log") || name == "__pycache__" || name == "node_modules" ||
		isDir && (disk.Exists(filepath.Join(source, "pyvenv.cfg")) || disk.Exists(filepath.Join(source, "conda-meta")))
	// So `data` does not bring data/.env, nor `*.json` .docker/config.json.
	isNamed := slices.ContainsFunc(f.named, func(part string) bool {
		matched, _ := filepath.Match(part, name)
		return matched && strings.Trim(part, "*") != "" && (part[0] == '.') == (name[0] == '.')
	})
	if matches(f.exclude) || private && !isNamed {
		return true, true
	}
	return !matches(f.include) && (f.out || private || matches(f.ignored)), f.include == nil
}
