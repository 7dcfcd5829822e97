package spec

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"reflect"
	"slices"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/spec/bundle"
	"github.com/longhaul-tests/longhaul/step"
)

// checkReferences checks the URLs and paths among a config's fields. It notes
// each path for shipping, and rewrites it to its place among the shipped files.
func (s section) checkReferences(config any) {
	v := reflect.ValueOf(config).Elem()
	if v.Kind() != reflect.Struct {
		return
	}
	fields := fieldsOf(v.Type())
	for _, name := range fieldNames(v.Type()) {
		var err error
		switch value := v.FieldByIndex(fields[name].Index).Addr().Interface().(type) {
		case *step.URL:
			err = s.checkURL(string(*value))
		case *step.Path:
			err = s.ship(value)
		}
		s.require(err == nil, name, "%v", err)
	}
}

func (r *resolver) checkURL(text string) error {
	parsed, err := url.Parse(text)
	switch {
	case text == "":
		return nil
	case err != nil:
		return fmt.Errorf("not a URL: %w", errors.Unwrap(err))
	case strings.HasPrefix(text, "/"):
		if r.plan.Cluster == nil {
			return fmt.Errorf("%s means the cluster's Serve endpoint, and the test has no cluster: give a whole URL", text)
		}
		return nil
	case parsed.User != nil:
		return errors.New("a password in a URL would be stored with the run: use a header from the environment")
	case parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Hostname() == "":
		return fmt.Errorf("%q must start with http://, https:// or /", text)
	}
	return nil
}

func (r *resolver) ship(path *step.Path) error {
	written := string(*path)
	if written == "" {
		return nil
	}
	f, err := r.files(written)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s does not exist; paths are relative to the test file", written)
	} else if err != nil {
		return err
	}
	r.noteFile(written)
	*path = step.Path(bundle.Name(written))
	return f.Close()
}

func (r *resolver) noteFile(written string) {
	if !slices.Contains(r.plan.Files, written) {
		r.plan.Files = append(r.plan.Files, written)
	}
}

func (r *resolver) noteFilters(filters map[step.Path]step.Filter) {
	for dir, more := range filters {
		if r.plan.Filters == nil {
			r.plan.Filters = map[string]step.Filter{}
		}
		known := r.plan.Filters[string(dir)]
		r.plan.Filters[string(dir)] = step.Filter{Include: append(known.Include, more.Include...), Exclude: append(known.Exclude, more.Exclude...)}
	}
}

// longestRead bounds a file that a config checks.
const longestRead = 256 << 20

// readFile also ships the file, since the worker will read it again.
func (r *resolver) readFile(path step.Path) ([]byte, error) {
	f, err := r.files(string(path))
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	r.noteFile(string(path))
	return io.ReadAll(io.LimitReader(f, longestRead))
}
