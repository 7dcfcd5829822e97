// Package serveconfig reads Ray Serve config files. Ray validates the fields; only
// what longhaul itself relies on is checked here.
package serveconfig

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v3"

	"github.com/longhaul-tests/longhaul/internal/base/suggest"
	"github.com/longhaul-tests/longhaul/internal/base/text"
	"github.com/longhaul-tests/longhaul/internal/base/yamlfile"
)

const maxSize = 1 << 20

// Config is the body of Serve's REST call that deploys applications.
type Config struct {
	Applications []App
	// Options are the fields beside `applications`.
	Options map[string]any
}

// App is one entry of `applications`.
type App map[string]any

// UnmarshalJSON keeps each number as it was written, since Python tells 2.0 from 2.
func (a *App) UnmarshalJSON(encoded []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.UseNumber()
	return decoder.Decode((*map[string]any)(a))
}

// Name is the application's name, with Serve's default.
func (a App) Name() string {
	if name, ok := a["name"].(string); ok {
		return name
	}
	return "default"
}

// Parse reads the text of the file called name. Its error has a line for each
// problem, "name:line: cause".
func Parse(name string, content []byte) (Config, error) {
	if len(content) > maxSize {
		return Config{}, fmt.Errorf("%s:1: a Serve config is at most %d MiB", name, maxSize>>20)
	}
	var r reader
	var roots []*yaml.Node
	var config Config
	switch roots, r.problems = yamlfile.Parse(string(text.Decode(content))); {
	case len(roots) > 1:
		r.errorf(roots[1], "a second document starts here: a file holds one Serve config")
	case len(roots) == 1:
		config = r.config(roots[0])
	case len(r.problems) == 0:
		return Config{}, fmt.Errorf("%s:1: the file is empty", name)
	}
	if len(r.problems) == 0 {
		return config, nil
	}
	const most = 20
	var errs []error
	for _, problem := range r.problems[:min(len(r.problems), most)] {
		errs = append(errs, problem.In(name))
	}
	return Config{}, errors.Join(errs...)
}

// ParseDeclared reads the config in a RayService, which may be empty or have no applications.
func ParseDeclared(content []byte) (Config, error) {
	if roots, problems := yamlfile.Parse(string(content)); len(problems) == 0 && (len(roots) == 0 || len(yamlfile.At(roots[0], "applications").Content) == 0) {
		return Config{}, nil
	}
	return Parse("serveConfigV2", content)
}

type reader struct{ problems []yamlfile.Problem }

func (r *reader) errorf(at *yaml.Node, format string, args ...any) {
	r.problems = append(r.problems, yamlfile.Problem{Line: at.Line, Message: fmt.Sprintf(format, args...)})
}

func (r *reader) config(root *yaml.Node) (config Config) {
	const key = "applications"
	config.Options, _ = r.value(root).(map[string]any)
	apps, _ := config.Options[key].([]any)
	delete(config.Options, key)
	if len(apps) == 0 {
		r.errorf(root, "%s", whyNoApplications(config.Options))
		return config
	}
	lines := map[string]int{}
	for i, node := range yamlfile.At(root, key).Content {
		app, _ := apps[i].(map[string]any)
		if path, _ := app["import_path"].(string); path == "" {
			r.errorf(node, "the application has no import_path")
			continue
		}
		if name := yamlfile.At(node, "name"); app["name"] != nil && name.Kind == yaml.ScalarNode {
			app["name"] = name.Value // It may look like a number.
		}
		// Applications are deployed by name, so the later one would replace the other.
		name := App(app).Name()
		if first, taken := lines[name]; taken {
			r.errorf(node, "the application on line %d is named %q too: give each its own name", first, name)
		}
		lines[name], config.Applications = node.Line, append(config.Applications, app)
	}
	return config
}

func whyNoApplications(fields map[string]any) string {
	switch {
	case fields["apiVersion"] != nil:
		return "this is a Kubernetes manifest, not a Serve config: give it as the manifest of a kuberay cluster"
	case fields["import_path"] != nil:
		return "this is Serve's old form for one application: put its fields in a list under applications"
	}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if nearest, ok := suggest.Nearest(name, []string{"applications"}); ok {
			return fmt.Sprintf("unknown field %s: did you mean %s?", name, nearest)
		}
	}
	return "the file has no list of applications: `serve build` writes a config that has"
}

// pythonBools are true and false to PyYAML, with which `serve deploy` reads the same file.
var pythonBools = map[string]bool{
	"yes": true, "Yes": true, "YES": true, "on": true, "On": true, "ON": true,
	"no": false, "No": false, "NO": false, "off": false, "Off": false, "OFF": false,
}

// value converts to what JSON can hold: every key is text, and so is a date.
func (r *reader) value(n *yaml.Node) any {
	switch n = yamlfile.Target(n); n.Kind {
	case yaml.SequenceNode:
		items := make([]any, len(n.Content))
		for i, item := range n.Content {
			items[i] = r.value(item)
		}
		return items
	case yaml.MappingNode:
		fields := map[string]any{}
		keys, values := yamlfile.Entries(n)
		for i, key := range keys {
			fields[key.Value] = r.value(values[i])
		}
		return fields
	}
	if truth, ok := pythonBools[n.Value]; ok && n.Style == 0 {
		return truth
	}
	var value any
	if n.ShortTag() == "!!timestamp" || n.Decode(&value) != nil {
		return n.Value
	}
	if number, ok := value.(float64); ok && (math.IsNaN(number) || math.IsInf(number, 0)) {
		r.errorf(n, "Serve's API cannot take the number %s", n.Value)
	} else if ok && number == math.Trunc(number) {
		return json.Number(strconv.FormatFloat(number, 'f', 1, 64)) // Go would write 2.0 as 2.
	}
	return value
}

// Section returns the mapping under key, and adds it if there is none.
func Section(parent map[string]any, key string) map[string]any {
	section, ok := parent[key].(map[string]any)
	if !ok {
		section = map[string]any{}
		parent[key] = section
	}
	return section
}
