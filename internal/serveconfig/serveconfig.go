// Package serveconfig reads Ray Serve config files. Ray validates the fields; only
// what longhaul itself relies on is checked here.
package serveconfig

import (
	"encoding/json"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Config is the body of Serve's REST call that deploys applications.
type Config struct {
	Applications []App
	// Options are the fields beside `applications`.
	Options map[string]any
}

// App is one entry of `applications`.
type App map[string]any

// Name is the application's name, with Serve's default.
func (a App) Name() string {
	if name, ok := a["name"].(string); ok {
		return name
	}
	return "default"
}

// Parse reads the text of the file called name.
func Parse(name string, text []byte) (Config, error) {
	var file struct {
		Applications []yaml.Node    `yaml:"applications"`
		Options      map[string]any `yaml:",inline"`
	}
	if err := yaml.Unmarshal(text, &file); err != nil {
		return Config{}, fmt.Errorf("%s is not a Serve config: %s", name, oneLine(err))
	}
	if len(file.Applications) == 0 {
		return Config{}, fmt.Errorf("%s has no applications: `serve build` writes a config that has", name)
	}
	config := Config{Options: file.Options}
	for _, node := range file.Applications {
		var app map[string]any
		if err := node.Decode(&app); err != nil {
			return Config{}, fmt.Errorf("%s:%d: not an application: %s", name, node.Line, oneLine(err))
		}
		if path, _ := app["import_path"].(string); path == "" {
			return Config{}, fmt.Errorf("%s:%d: the application has no import_path", name, node.Line)
		}
		config.Applications = append(config.Applications, app)
	}
	if _, err := json.Marshal(config); err != nil {
		return Config{}, fmt.Errorf("%s has a key that is not text or a number that is not finite, which Serve's API cannot take", name)
	}
	return config, nil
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

func oneLine(err error) string {
	return strings.Join(strings.Fields(strings.TrimPrefix(err.Error(), "yaml: ")), " ")
}
