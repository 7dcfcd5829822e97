package scaffold

import (
	"cmp"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/base/text"
	"github.com/longhaul-tests/longhaul/internal/base/yamlfile"
	"github.com/longhaul-tests/longhaul/internal/ray/serveconfig"
)

// spareCPUs is for the deployments whose replicas only the app's code gives.
const spareCPUs = 8

// forYAML tells a manifest from a Serve config, and from the files that are mistaken for them.
func forYAML(path string, content []byte, dir string) (draft, error) {
	documents, problems := yamlfile.Parse(string(text.Decode(content)))
	if len(problems) > 0 {
		return draft{}, problems[0].In(path)
	}
	for _, document := range documents {
		if yamlfile.At(document, "apiVersion").Value != "" {
			return forManifest(path, documents, dir)
		}
		if yamlfile.At(document, "steps").Kind != 0 {
			return draft{}, fmt.Errorf("%s:%d: this is a test file already: start it with `longhaul run`", path, document.Line)
		}
	}
	config, err := serveconfig.Parse(path, content)
	if err != nil {
		return draft{}, err
	}
	d := draft{
		kind: "Serve config", template: "serve.tmpl",
		Source: relative(dir, path), WorkingDir: relative(dir, codeFolder(path, config)), CPUs: spareCPUs + declaredCPUs(config),
	}
	return d.withRoutes(config, path, documents[0].Line)
}

func forManifest(path string, objects []*yaml.Node, dir string) (draft, error) {
	for ; len(objects) > 0; objects = objects[1:] {
		switch object := objects[0]; yamlfile.At(object, "kind").Value {
		case "List":
			objects = append(objects, yamlfile.At(object, "items").Content...)
		case "RayService":
			inner := yamlfile.At(object, "spec", "serveConfigV2")
			if inner.Value == "" {
				return draft{}, fmt.Errorf("%s:%d: the RayService has no text in spec.serveConfigV2, so it serves nothing", path, object.Line)
			}
			// The empty lines make an error name the line of the manifest.
			config, err := serveconfig.Parse(path, []byte(strings.Repeat("\n", inner.Line)+inner.Value))
			if err != nil {
				return draft{}, err
			}
			d := draft{kind: "RayService manifest", template: "manifest.tmpl", Source: relative(dir, path)}
			return d.withRoutes(config, path, inner.Line)
		}
	}
	return draft{}, fmt.Errorf("%s:1: the manifest has no RayService. To use a RayCluster, give `longhaul init` a script or a Serve config, and change the test's cluster to `kuberay: {manifest: FILE}`", path)
}

// withRoutes aims the test at the first application that takes HTTP requests.
func (d draft) withRoutes(config serveconfig.Config, path string, line int) (draft, error) {
	var routes []string
	for _, app := range config.Applications {
		if prefix, given := app["route_prefix"]; !given {
			routes = append(routes, "/")
		} else if route, _ := prefix.(string); strings.HasPrefix(route, "/") {
			routes = append(routes, asParam(route))
		}
	}
	if len(routes) == 0 {
		return d, fmt.Errorf("%s:%d: no application has a route_prefix that starts with /, so there is nothing to send requests to", path, line)
	}
	d.URL, d.OtherRoutes = routes[0], routes[1:]
	return d, nil
}

// codeFolder is the config's own, unless the code is only in the current one, where `serve run` looks for it.
func codeFolder(path string, config serveconfig.Config) string {
	holdsCode := func(folder string) bool {
		return slices.ContainsFunc(config.Applications, func(app serveconfig.App) bool {
			importPath, _ := app["import_path"].(string)
			module, _, _ := strings.Cut(strings.ReplaceAll(importPath, ":", "."), ".")
			runtimeEnv, _ := app["runtime_env"].(map[string]any)
			within, _ := runtimeEnv["working_dir"].(string)
			return disk.Exists(filepath.Join(folder, within, module)) || disk.Exists(filepath.Join(folder, within, module+".py"))
		})
	}
	if own := filepath.Dir(path); holdsCode(own) || !holdsCode(".") {
		return own
	}
	return "."
}

// declaredCPUs adds up what the replicas in the config ask for when they start.
func declaredCPUs(config serveconfig.Config) int {
	var cpus float64
	for _, app := range config.Applications {
		deployments, _ := app["deployments"].([]any)
		for _, d := range deployments {
			replicas := cmp.Or(number(d, "num_replicas"), number(d, "autoscaling_config", "initial_replicas"), number(d, "autoscaling_config", "min_replicas"), 1)
			cpus += replicas * cmp.Or(number(d, "ray_actor_options", "num_cpus"), 1)
		}
	}
	return int(math.Ceil(cpus))
}

// number gives 0 if the keys lead to none.
func number(value any, keys ...string) float64 {
	for _, key := range keys {
		fields, _ := value.(map[string]any)
		value = fields[key]
	}
	n, _ := strconv.ParseFloat(fmt.Sprint(value), 64) // Serve takes a number in quotes too.
	return n
}
