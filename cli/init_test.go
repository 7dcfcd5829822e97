package cli

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/longhaul-tests/longhaul/step"
)

const (
	initServeConfig = `applications:
  - {name: internal, import_path: "app:internal", route_prefix: null}
  - name: shop
    import_path: app:shop
    route_prefix: /shop
    deployments: [{name: Shop, num_replicas: "5", ray_actor_options: {num_cpus: 2.5}}]
  - {name: home, import_path: "app:home"}
`
	initManifest = `---
apiVersion: v1
kind: ConfigMap
metadata: {name: code}
---
apiVersion: ray.io/v1
kind: RayService
metadata: {name: shop}
spec:
  serveConfigV2: |
    applications:
      - {import_path: "app:shop", route_prefix: /shop}
  rayClusterConfig:
    headGroupSpec: {template: {spec: {containers: [{name: ray, image: "ray:1"}]}}}
---
`
	// awkward has what YAML, the shell and ${{ }} would each take for their own.
	awkward = `-it's "é" #1: $(touch ran) ${HOME} ${{ 1 + 1 }} *`
)

// inFolderWith makes the current folder a new one with these files, by name.
func inFolderWith(t *testing.T, files map[string]string) {
	t.Chdir(t.TempDir())
	for name, text := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(name), 0o755))
		require.NoError(t, os.WriteFile(name, []byte(text), 0o600))
	}
}

// initStep gives the config of one step of a test file.
func initStep[Config any](t *testing.T, file string, index int) (config Config) {
	require.NoError(t, json.Unmarshal(planOf(t, file).Steps[index].Config, &config))
	return config
}

func TestInitReadsYAMLAsPeopleSaveIt(t *testing.T) {
	utf16 := func(text string) string {
		encoded, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
		require.NoError(t, err)
		return encoded
	}
	windows := func(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") }
	for _, save := range []func(string) string{strings.Clone, windows, utf16} {
		inFolderWith(t, map[string]string{"serve.yaml": save("---\n" + initServeConfig + "---\n"), "service.yml": save(initManifest)})

		_, said := invoke(t, 0, "", "init", "serve.yaml")
		assert.Contains(t, said, "longhaul run serve-test.yaml --size smoke\n")
		assert.Equal(t, 8+13, planOf(t, "serve-test.yaml", "--size", "smoke").Cluster.Local.CPUs)
		assert.EqualValues(t, "/shop", initStep[step.Load](t, "serve-test.yaml", 2).URL)

		invoke(t, 0, "", "init", "service.yml")
		assert.Len(t, planOf(t, "service-test.yaml", "--size", "smoke").KubeRay().Objects, 2)
		assert.EqualValues(t, "/shop", initStep[step.Load](t, "service-test.yaml", 2).URL)
	}
}

func TestInitFindsTheCodeOfAServeConfig(t *testing.T) {
	for code, want := range map[string]string{"app.py": "..", "deploy/app.py": "../deploy", "app/__init__.py": "..", "other.py": "../deploy"} {
		inFolderWith(t, map[string]string{"deploy/serve.yaml": initServeConfig, code: "", "tests/.keep": ""})
		invoke(t, 0, "", "init", "deploy/serve.yaml", "-o", "tests/soak.yaml")
		written, err := os.ReadFile("tests/soak.yaml")
		require.NoError(t, err)
		assert.Contains(t, string(written), "config: ../deploy/serve.yaml\n      working_dir: "+want+"\n", code)
	}
}

func TestInitKeepsPathsAndURLsAsText(t *testing.T) {
	inFolderWith(t, map[string]string{awkward + "/serve.yaml": initServeConfig, awkward + "/service.yaml": initManifest, "1.10/job.py": "print(1)"})
	invoke(t, 0, "", "init", "./"+awkward+"/serve.yaml")
	assert.EqualValues(t, awkward+"/serve.yaml", initStep[step.Serve](t, "serve-test.yaml", 0).Config)
	invoke(t, 0, "", "init", "./"+awkward+"/service.yaml")
	assert.EqualValues(t, awkward+"/service.yaml", planOf(t, "service-test.yaml").KubeRay().Manifest)
	invoke(t, 0, "", "init", "1.10/job.py")
	assert.EqualValues(t, "1.10", initStep[step.Job](t, "job-test.yaml", 0).WorkingDir)

	invoke(t, 0, "", "init", `http://127.0.0.1:1/é b?q='"${x}: ${{ 1 }}&r=%2F`)
	assert.Equal(t, `http://127.0.0.1:1/é b?q='"${x}: $%7B%7B 1 }}&r=%2F`, planOf(t, "url-test.yaml").Params["url"])
}

func TestInitPassesAScriptItsNameAndArguments(t *testing.T) {
	const script = "printf '%s|' \"${0##*/}\" \"$@\"\n"
	output := func(run step.Shell) string {
		out, err := exec.Command("bash", "-c", `python() { printf '%s|' "${@#./}"; }; `+string(run)).CombinedOutput()
		require.NoError(t, err, "%s", out)
		assert.NoFileExists(t, "ran")
		return string(out)
	}
	for _, text := range []string{script, "#!/bin/sh -e\n" + script, "\ufeff#!/usr/bin/env bash\r\n" + strings.ReplaceAll(script, "\n", "\r\n")} {
		inFolderWith(t, map[string]string{awkward + ".sh": text, awkward + ".py": "print(1)"})
		invoke(t, 0, "", "init", "./"+awkward+".sh", "-o", "sh.yaml", "--", awkward, "", "a\n\\b")
		assert.Equal(t, awkward+".sh|"+awkward+"||a\n\\b|", output(initStep[step.Command](t, "sh.yaml", 0).Run))
		assert.Nil(t, planOf(t, "sh.yaml").Cluster)
	}
	invoke(t, 0, "", "init", "./"+awkward+".py", "-o", "py.yaml", "--", awkward)
	assert.Equal(t, awkward+".py|"+awkward+"|", output(initStep[step.Job](t, "py.yaml", 0).Run))
}

func TestInitGivesRayToTheScriptsThatUseIt(t *testing.T) {
	inFolderWith(t, map[string]string{"submit.sh": "ray job submit -- true\n", "train": "#!/usr/bin/env python3\n"})
	for _, name := range []string{"submit.sh", "train"} {
		invoke(t, 0, "", "init", name, "-o", "test.yaml", "--force")
		assert.NotNil(t, planOf(t, "test.yaml").Cluster.Local)
	}
}

func TestTheSettingsThatInitSuggestsAreValid(t *testing.T) {
	setting := regexp.MustCompile(`(?m)^( *)# ([a-z_]+:( |$)|  - )`)
	inFolderWith(t, map[string]string{"service.yaml": initManifest, "a.py": "print(1)", "a.sh": "true"})
	for _, source := range []string{"service.yaml", "a.py", "a.sh", "http://127.0.0.1:1/"} {
		text, _ := invoke(t, 0, "", "init", source, "-o", "-")
		require.Regexp(t, setting, text)
		require.NoError(t, os.WriteFile("test.yaml", []byte(setting.ReplaceAllString(text, "$1$2")), 0o600))
		planOf(t, "test.yaml")
	}
}

func TestInitReplacesAFileOnlyWhenAsked(t *testing.T) {
	inFolderWith(t, map[string]string{"a.sh": "true", "a-test.yaml": "mine"})
	_, said := invoke(t, 10, "", "init", "a.sh")
	assert.Contains(t, said, "a-test.yaml already exists")
	invoke(t, 10, "", "init", "a.sh", "-o", "./a.sh", "--force")
	invoke(t, 10, "", "init", "a.sh", "other.yaml")
	for name, want := range map[string]string{"a.sh": "true", "a-test.yaml": "mine"} {
		kept, err := os.ReadFile(name)
		require.NoError(t, err)
		assert.Equal(t, want, string(kept))
	}
	invoke(t, 0, "", "init", "a.sh", "--force")
	assert.Equal(t, "script", planOf(t, "a-test.yaml").Steps[0].ID)
}

func TestInitExplainsAWrongInput(t *testing.T) {
	inFolderWith(t, map[string]string{
		"app.py":        "@serve.deployment\nclass A: ...\nshop = A.bind()\n",
		"users.py":      "import os\nfrom locust import HttpUser\n",
		"wide.sh":       "\xff\xfet\x00",
		"empty.sh":      "\n",
		"cr.sh":         "# All of this would be a comment.\rfalse\r",
		"notes.txt":     "hello",
		"test.yaml":     "steps: [sleep: 1s]",
		"broken.yaml":   "applications:\n  - a: 1\n    a: 2\n",
		"two.yaml":      initServeConfig + "---\n" + initServeConfig,
		"no-route.yaml": "applications: [{import_path: 'a:b', route_prefix: null}]",
		"cluster.yaml":  strings.Replace(initManifest, "RayService", "RayCluster", 1),
		"inner.yaml":    strings.Replace(initManifest, "import_path", "path", 1),
		"nameless.yaml": strings.Replace(initManifest, "kind: ConfigMap", "kinds: ConfigMap", 1),
	})
	for source, want := range map[string]string{
		"app.py":                     "app.py:3: this is a Serve app",
		"users.py":                   "users.py:2: this is a locustfile",
		"wide.sh":                    "save it as UTF-8",
		"empty.sh":                   "empty.sh:1: the file is empty",
		"cr.sh":                      "cr.sh:1: the lines end in CR alone",
		"notes.txt":                  "cannot tell what this file is",
		"test.yaml":                  "this is a test file already",
		"broken.yaml":                "broken.yaml:3: a is given twice",
		"two.yaml":                   "two.yaml:9: a second document",
		"no-route.yaml":              "no application has a route_prefix",
		"cluster.yaml":               "the manifest has no RayService",
		"inner.yaml":                 "inner.yaml:12: the application has no import_path",
		"missing.yaml":               "there is no such file",
		".":                          "this is not a file",
		"localhost:8000/x":           "write http://localhost:8000/x",
		"grpc://127.0.0.1:1":         "must start with http://",
		"http://127.0.0.1:port":      "the URL is not valid",
		"http://me:hush@127.0.0.1:1": "the URL has a user or a password",
	} {
		_, said := invoke(t, 11, "", "init", source, "-o", "new.yaml")
		assert.Contains(t, said, want)
		assert.NotContains(t, said, "hush")
		assert.NoFileExists(t, "new.yaml")
	}
	_, said := invoke(t, 11, "", "init", "nameless.yaml")
	assert.Contains(t, said, "cannot run until this is fixed:\nnameless.yaml:2: ")
}
