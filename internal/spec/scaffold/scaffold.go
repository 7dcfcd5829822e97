// Package scaffold writes a first test file for what a user already has: a Serve
// config, a RayService manifest, a script or a URL.
package scaffold

import (
	"cmp"
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/template"

	"go.yaml.in/yaml/v3"
)

// maxSource is more than a Serve config, a manifest or a folder of code may have.
const maxSource = 2 << 20

const accepted = "give a Serve config, a RayService manifest, a Python or shell script, or an http:// or https:// URL"

// Test is a test file that has not been written yet.
type Test struct {
	// Kind says what the source is, as in "Serve config".
	Kind string
	// FileName is a name for the test file that needs no quotes.
	FileName string
	Text     string
	// HasSmoke says whether the test has the size smoke.
	HasSmoke bool
}

// draft is a template's name, and the values that it takes. Paths are relative to the test file.
type draft struct {
	kind, template string

	Source, WorkingDir string
	URL                string
	OtherRoutes        []string
	CPUs               int
	Run                string
	UsesRay, Windows   bool
}

// New gives the test of source, for a test file in the folder dir. Args are a script's arguments.
func New(source string, args []string, dir string) (Test, error) {
	name, read := "url", forURL
	if !scheme.MatchString(source) {
		name = strings.TrimSuffix(filepath.Base(source), filepath.Ext(source))
		read = func(path string) (draft, error) { return forFile(path, args, dir) }
	}
	d, err := read(source)
	if err != nil {
		return Test{}, err
	}
	if len(args) > 0 && d.Run == "" {
		return Test{}, fmt.Errorf("%s: only a script takes arguments, and this is a %s", source, d.kind)
	}
	var text strings.Builder
	if err := templates.ExecuteTemplate(&text, d.template, d); err != nil {
		return Test{}, err
	}
	name = cmp.Or(strings.Trim(notInName.ReplaceAllString(name, "-"), "-"), "my")
	return Test{Kind: d.kind, FileName: name + "-test.yaml", Text: text.String(), HasSmoke: d.URL != ""}, nil
}

var (
	scheme    = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9+.-]*://`)
	notInName = regexp.MustCompile(`[^A-Za-z0-9_]+`)
	// bareAddress is a URL without its scheme, such as localhost:8000/health.
	bareAddress = regexp.MustCompile(`^(localhost|[\w.-]+:\d+|\d+(\.\d+){3})(/|$)`)
)

func forURL(address string) (draft, error) {
	parsed, err := url.Parse(address)
	switch {
	case err != nil:
		return draft{}, fmt.Errorf("the URL is not valid: %w", errors.Unwrap(err))
	case parsed.User != nil:
		return draft{}, errors.New("the URL has a user or a password, which would be stored with each run: leave it out, and add an Authorization header to the test file")
	case parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Hostname() == "":
		return draft{}, fmt.Errorf("%s: a URL must start with http:// or https://, followed by a host", address)
	}
	return draft{kind: "URL", template: "url.tmpl", URL: asParam(address)}, nil
}

// asParam keeps ${{ out of a URL, since no param may have it. A request escapes the braces in any case.
func asParam(address string) string { return strings.ReplaceAll(address, "${{", "$%7B%7B") }

func forFile(path string, args []string, dir string) (draft, error) {
	content, err := readSource(path)
	if err != nil {
		return draft{}, err
	}
	switch extension := strings.ToLower(filepath.Ext(path)); {
	case extension == ".yaml" || extension == ".yml" || extension == ".json":
		return forYAML(path, content, dir)
	case slices.Contains([]string{".py", ".sh", ".bash"}, extension) || len(shebang(content)) > 0:
		return forScript(path, content, args, dir)
	}
	if d, err := forYAML(path, content, dir); err == nil {
		return d, nil
	}
	return draft{}, fmt.Errorf("%s: longhaul cannot tell what this file is: %s. A script's name must end in .py or .sh, or its first line must start with #!", path, accepted) //nolint:staticcheck,revive // The ! is the script's.
}

func readSource(path string) ([]byte, error) {
	switch info, err := os.Stat(path); {
	case errors.Is(err, fs.ErrNotExist) && bareAddress.MatchString(path):
		return nil, fmt.Errorf("%s: there is no such file. For a URL, write http://%[1]s", path)
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("%s: there is no such file: %s", path, accepted)
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s: this is not a file: %s", path, accepted)
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	content, err := io.ReadAll(io.LimitReader(f, maxSource+1))
	if len(content) > maxSource {
		return nil, fmt.Errorf("%s: the file is larger than %d MiB: %s", path, maxSource>>20, accepted)
	}
	return content, err
}

// relative gives the way from dir to target, which holds in every checkout of the two.
func relative(dir, target string) string {
	from, _ := filepath.Abs(dir)
	to, _ := filepath.Abs(target)
	way, _ := filepath.Rel(from, to) // Two absolute paths always have one.
	return way
}

//go:embed templates
var templateFiles embed.FS

// The templates have [[ ]] for delimiters, since test files have {{ }} of their own.
var templates = template.Must(template.New("").Delims("[[", "]]").Funcs(template.FuncMap{"text": scalar}).ParseFS(templateFiles, "templates/*"))

var plainScalar = regexp.MustCompile(`^[\w./]([\w./:=?&%@+ -]*[\w./=])?$`)

// scalar gives one line of YAML that a test file reads as exactly this text.
func scalar(text string) string {
	text = strings.ReplaceAll(text, "${{", `${{ '${{' }}`)
	var read any
	if plainScalar.MatchString(text) && yaml.Unmarshal([]byte(text), &read) == nil && read == text {
		return text
	}
	return strconv.Quote(text) // YAML has all of Go's escapes.
}
