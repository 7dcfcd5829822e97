package rayrelease

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/longhaul-tests/longhaul/internal/base/shell"
	"github.com/longhaul-tests/longhaul/internal/protocol"
)

type testFile struct {
	Name         string                    `yaml:"name"`
	Team         string                    `yaml:"team"`
	Params       map[string]any            `yaml:"params"`
	UnderTest    []string                  `yaml:"under_test,flow"`
	Sizes        map[string]map[string]any `yaml:"sizes,omitempty,flow"`
	Cluster      map[string]any            `yaml:"cluster"`
	Steps        []map[string]any          `yaml:"steps"`
	Gates        []string                  `yaml:"gates,omitempty"`
	InfraRetries int                       `yaml:"infra_retries,omitempty"`
}

var (
	scriptFile = regexp.MustCompile(`[\w./-]+\.(py|sh)\b`)
	// entryPoint is a script that must exist before anything has run.
	entryPoint = regexp.MustCompile(`^\s*(?:\w+=\S+\s+)*(?:python3?|bash)\s+([\w./-]+\.(?:py|sh))\b`)
	ownCloud   = regexp.MustCompile(`(?m)launch_and_verify_cluster|^\s*(import|from) anyscale\b|\b(gcloud|ray up|anyscale job) `)
)

// Translate gives the test file, whose paths start at the collection's folder. Its error says why the test cannot run.
func Translate(t Test, cluster Cluster, files Files) (string, error) {
	if dir, fromRoot := strings.CutPrefix(t.WorkingDir, "//"); fromRoot {
		t.WorkingDir = "../" + dir
	}
	t.WorkingDir = path.Clean(t.WorkingDir)
	locate := func(name string) string { return filepath.Join(files.Dir(), t.WorkingDir, name) }
	compute, err := files.Read(locate(t.Compute))
	if err != nil {
		return "", fmt.Errorf("its compute file cannot be read: %w", err)
	}
	nodes, err := readCompute(path.Join(t.WorkingDir, t.Compute), compute)
	if err != nil && !cluster.hasOwnShape() {
		return "", err
	}
	code := t.Run.Prepare + "\n" + t.Run.Script
	for _, name := range scriptFile.FindAllString(code, -1) {
		text, _ := files.Read(locate(name)) // The script may make it, or look elsewhere.
		code += "\n" + text
	}
	switch entry := entryPoint.FindStringSubmatch(t.Run.Script); {
	case ownCloud.MatchString(code):
		return "", Needs("a cloud of its own")
	case entry != nil && t.Run.Prepare == "" && !path.IsAbs(entry[1]) && !exists(locate(entry[1])):
		return "", fmt.Errorf("its script %s is missing", path.Join(t.WorkingDir, entry[1]))
	case t.BYOD.PostBuildScript != "" && cluster.kind == protocol.KindLocal:
		return "", Needs("an image that was built with " + t.BYOD.PostBuildScript + ": give --cluster one")
	}
	fields, err := cluster.shaped(nodes, t.variables(), code)
	if err != nil {
		return "", err
	}
	file := testFile{
		Name: t.Name, Team: t.Team, UnderTest: []string{"ray_version", "python"},
		Params: map[string]any{
			"ray_version": t.RayVersion, "python": "", "packages": []string{"numpy"}, "pip": t.BYOD.Pip, "timeout": seconds(t.Run.Timeout),
		},
		Cluster: map[string]any{string(cluster.kind): fields}, Steps: t.steps(cluster), Gates: append(t.alertGates(), t.monitorGates(!cluster.hasOwnShape())...),
		InfraRetries: min(*cmp.Or(t.Run.Retries, new(0)), protocol.MostInfraRetries),
	}
	// A value that the cluster does not take would be recorded as tested all the same.
	for _, name := range []string{"ray_version", "python", "packages"} {
		if fields[name] != "${{ "+name+" }}" {
			delete(file.Params, name)
			file.UnderTest = slices.DeleteFunc(file.UnderTest, func(tested string) bool { return tested == name })
		}
	}
	if t.RayVersion != "" && file.Params["ray_version"] == nil && fields["ray_version"] != t.RayVersion {
		return "", Needs("Ray " + t.RayVersion + ", and the cluster has its own")
	}
	if t.IsSmoke {
		file.Sizes = map[string]map[string]any{"smoke": {}}
	}
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	err = errors.Join(encoder.Encode(file), encoder.Close())
	return text.String(), err
}

func (t Test) steps(cluster Cluster) (steps []map[string]any) {
	job := func(script string) map[string]any {
		// As in Ray, only the last command decides.
		fields := map[string]any{
			"run": "bash -xc " + shell.Word(script), "working_dir": t.WorkingDir, "smoke_test": false,
			"runtime_env": map[string]any{"pip": "${{ pip }}"},
		}
		if cluster.hasOwnShape() {
			fields["runtime_env"] = map[string]any{"pip": "${{ pip }}", "env_vars": t.variables()}
		}
		return fields
	}
	if wait := t.Run.WaitForNodes; wait.Nodes > 0 {
		steps = append(steps, map[string]any{"wait_nodes": wait.Nodes, "timeout": seconds(cmp.Or(wait.Timeout, 3000))})
	}
	if t.Run.Prepare != "" {
		prepare := job(t.Run.Prepare)
		prepare["prepare"] = true
		steps = append(steps, map[string]any{"id": "prepare", "job": prepare, "timeout": seconds(cmp.Or(t.Run.PrepareTimeout, t.Run.Timeout))})
	}
	script := job(t.Run.Script)
	if t.IsSmoke {
		script = job(strings.TrimSpace(t.Run.Script) + " --smoke-test")
		script["env"] = map[string]string{"IS_SMOKE_TEST": "1"}
	}
	if t.Alert != "" && t.Alert != "default" {
		script["run"] = fmt.Sprint(script["run"], "\n", `test -s "$TEST_OUTPUT_JSON" || { echo "it wrote no results, which its alert needs"; false; }`)
	}
	if t.Run.ArtifactPath != "" {
		script["artifacts"] = t.Run.ArtifactPath
	}
	if t.Run.LongRunning {
		script["duration"], script["kill"] = "${{ timeout }}", true
		return append(steps, map[string]any{"id": "script", "job": script})
	}
	return append(steps, map[string]any{"id": "script", "job": script, "timeout": "${{ timeout }}"})
}

func seconds(n int) string { return fmt.Sprint(n, "s") }

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
