package step

import (
	"path"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/base/text"
)

// Filter chooses what is shipped of a `working_dir`, by patterns as in `.gitignore`.
//
// Left out by default are hidden files, `*.log`, `__pycache__`, `node_modules`, Python environments, and what
// a `.gitignore` or `.rayignore` within the folder names. Steps that ship the same folder share their patterns.
type Filter struct {
	// Include names what to ship although it would be left out. A hidden file or an environment must be named itself.
	Include []string `json:"include,omitempty"`
	// Exclude names more to leave out, even if `include` names it.
	Exclude []string `json:"exclude,omitempty"`
}

func (f Filter) outlineFilter(o *Outline, dir Path) {
	for field, patterns := range map[string][]string{"include": f.Include, "exclude": f.Exclude} {
		o.Require(dir != "" || len(patterns) == 0, field, "needs a working_dir")
	}
	if len(f.Include)+len(f.Exclude) > 0 {
		o.Filters = map[Path]Filter{dir: f}
	}
}

func outlineArtifacts(o *Outline, patterns []string) {
	for _, pattern := range patterns {
		_, err := path.Match(pattern, "")
		o.Require(err == nil && !strings.Contains(pattern, "**"), "artifacts", "%q is no pattern: use *, ? and [a-z], or name a folder to keep all below it", pattern)
		o.Require(path.IsAbs(pattern) || filepath.IsLocal(pattern), "artifacts", "%q must lie within the script's folder, or start with /", pattern)
	}
}

var (
	comment   = regexp.MustCompile(`(^|\s)#.*`)
	otherFile = regexp.MustCompile(`^(-[rc]|--requirement|--constraint)[\s=]*([^/\s$][^:]*)$`)
)

// requirements gives the lines of a requirements file, which is in the working_dir or else beside the test file.
func requirements(o *Outline, file string, dir Path) (lines []any) {
	content, err := o.ReadFile(Path(path.Join(string(dir), file)))
	inDir := err == nil && dir != ""
	if err != nil {
		content, err = o.ReadFile(Path(file))
	}
	o.Require(err == nil, "runtime_env", "its requirements file %s cannot be read: %v", file, err)
	number, joined := 0, ""
	for line := range strings.Lines(text.WithLF(content)) {
		number++
		part, goesOn := strings.CutSuffix(strings.TrimSpace(comment.ReplaceAllString(line, "")), `\`)
		if joined += part; goesOn || joined == "" {
			continue
		}
		if other := otherFile.FindStringSubmatch(joined); other != nil {
			o.Require(inDir, "runtime_env", "%s:%d: it names another file, so both must be in the working_dir", file, number)
			joined = other[1] + " ${RAY_RUNTIME_ENV_CREATE_WORKING_DIR}/" + path.Join(path.Dir(file), other[2])
		}
		lines, joined = append(lines, joined), ""
	}
	return lines
}
