// Package serveapp turns a `serve` step into a Serve config, with its code packed.
package serveapp

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/ray/programs"
	"github.com/longhaul-tests/longhaul/internal/ray/serveconfig"
	"github.com/longhaul-tests/longhaul/internal/spec/bundle"
	"github.com/longhaul-tests/longhaul/step"
)

// TopFolder is the one folder that Ray expects in an archive which it gets as a file.
const TopFolder = "code"

// App is a step's config, and the archives that it expects in a folder on each of
// Ray's nodes. Unlike an uploaded package, a file cannot be collected while
// replicas restart.
type App struct {
	serveconfig.Config
	// Archives has their paths on the worker's machine, by name.
	Archives map[string]string
}

// Place says where archives go.
type Place struct {
	// Dir is where they are written, and URI is what Ray gets before an archive's name.
	Dir, URI string
	// Top is the folder within each.
	Top string
}

// Build reads the shipped files from `files`. The app "manifest" has nothing to build.
func Build(s step.Serve, files string, to Place) (App, error) {
	b := builder{App{Archives: map[string]string{}}, to}
	var err error
	if s.Config != "" {
		err = b.own(s, files)
	} else if s.App != "manifest" {
		err = b.builtIn(s)
	}
	return b.App, err
}

type builder struct {
	App
	Place
}

func (b *builder) own(s step.Serve, files string) error {
	text, err := os.ReadFile(filepath.Join(files, string(s.Config)))
	if err != nil {
		return err
	}
	if b.Config, err = serveconfig.Parse(string(s.Config), text); err != nil {
		return err
	}
	for _, app := range b.Applications {
		runtimeEnv := serveconfig.Section(app, "runtime_env")
		own, _ := runtimeEnv["working_dir"].(string)
		if strings.Contains(own, "://") {
			continue
		}
		code := path.Join(string(s.WorkingDir), own)
		if !fs.ValidPath(code) || !disk.Exists(filepath.Join(files, code)) {
			return step.Failed("the working_dir %s in %s is not within the step's working_dir", own, s.Config)
		}
		if runtimeEnv["working_dir"], err = b.pack(os.DirFS(filepath.Join(files, code))); err != nil {
			return err
		}
	}
	return nil
}

func (b *builder) builtIn(s step.Serve) error {
	code, err := b.pack(programs.FS)
	route, args := "/", map[string]any{"replicas": s.Replicas}
	if s.App != "graph" {
		route, args["sleep_s"] = "/"+s.App, s.Sleep.Std().Seconds()
	}
	if s.App == "tokens" {
		route = "/v1"
	}
	if s.Autoscaling != nil {
		args["autoscaling"] = s.Autoscaling
	}
	if s.App == "echo" {
		args["batch"], args["batch_wait_s"] = s.Batch, s.BatchWait.Std().Seconds()
	}
	// A line for each request would be gigabytes a day. A replica prints it to
	// standard error even with the access log off, so there the level is raised.
	b.Options = map[string]any{"logging_config": map[string]any{"enable_access_log": false}}
	b.Applications = []serveconfig.App{{
		"name": s.App, "route_prefix": route, "import_path": "longhaul_" + s.App + ":build", "args": args,
		"runtime_env": map[string]any{"working_dir": code}, "logging_config": map[string]any{"log_level": "WARNING"},
	}}
	return err
}

// pack gives the URI of an archive of code.
func (b *builder) pack(code fs.FS) (string, error) {
	name, err := bundle.WriteZip(code, b.Top, b.Dir)
	b.Archives[name] = filepath.Join(b.Dir, name)
	return b.URI + name, err
}
