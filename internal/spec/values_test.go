package spec_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
	"pgregory.net/rapid"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/spec"
	"github.com/longhaul-tests/longhaul/step"
	"github.com/longhaul-tests/longhaul/workflows"
)

func TestAVersionKeepsItsDigits(t *testing.T) {
	const source = `
params: {ray: 2.9, build: 412, python_version: 3.10, versions: [2.9, 2.10], tag: latest, floor: 0.90, tags: [a], fast: false}
under_test: [ray, build]
sizes: {old: {tag: 1.20}}
cluster: local
steps:
  - job: {run: '${{ "echo " + python_version }}', runtime_env: {env_vars: {A: 2.10, B: "${{ build }}"}}}
`
	plan, err := resolve(source, "old", "tags=[2.10, 7]", "fast=yes")
	require.NoError(t, err)
	assert.Equal(t, map[string]any{
		"ray": "2.9", "build": 412, "python_version": "3.10", "versions": []any{"2.9", "2.10"},
		"tag": "1.20", "floor": 0.9, "tags": []any{"2.10", "7"}, "fast": true,
	}, plan.Params)
	job := configOf[step.Job](t, plan.Steps[0])
	assert.EqualValues(t, "echo 3.10", job.Run)
	assert.Equal(t, map[string]any{"A": "2.10", "B": "412"}, job.RuntimeEnv["env_vars"])

	plan, err = resolve(source, "", "ray=2.10.1", "build=12e34", "python_version=pypy", "versions=2.10,2.10.1")
	require.NoError(t, err)
	assert.Subset(t, plan.Params, map[string]any{"ray": "2.10.1", "build": "12e34", "python_version": "pypy", "versions": []any{"2.10", "2.10.1"}})
}

func TestJSONGivesThePlanThatYAMLDoes(t *testing.T) {
	want, err := resolve("description: Größe 🚀\nparams: {version: 2.10, n: 1e3}\nsteps: [sleep: 1s]", "")
	require.NoError(t, err)
	got, err := resolve("{\n\t"+`"description":"Gr\u00f6\u00dfe \ud83d\ude80","params":{"version":2.10,"n":1e3},"steps":[{"sleep":"1s"}]}`, "")
	require.NoError(t, err)
	assert.Equal(t, want, got)
}

const (
	withManifest = "params: {text: '', n: 4, list: [a, 1]}\ncluster: {kuberay: {manifest: m.yaml}}\nsteps: [sleep: 1s]"
	rayService   = `apiVersion: ray.io/v1
kind: RayService
metadata: {name: a, labels: {n: "${{ n }}"}}
spec:
  serveConfigV2: |
    applications:
      - args: {bare: x${{ text }}x, replicas: ${{ n }}, list: ${{ list }}}
        double: "${{ text }}"
        single: '${{ text }}'
  rayClusterConfig:
    rayVersion: 2.10
    headGroupSpec:
      template:
        spec:
          priority: ${{ n }}
          containers:
            - args: ["${{ text }}", "${{ n }}"]
              env: [{name: N, value: "${{ n }}"}]
`
)

func TestAValueStaysAValueInAManifest(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.OneOf(awkwardText, rapid.StringOfN(rapid.RuneFrom([]rune("a1.0:-/@,[]{} \t\u0085")), 0, 4, -1)).Draw(t, "text")
		plan, err := resolveWith(fstest.MapFS{"m.yaml": {Data: []byte(rayService)}}, withManifest, "", "text="+text)
		require.NoError(t, err)
		object := plan.KubeRay().Objects[0]
		assert.Equal(t, map[string]any{"name": "a", "labels": map[string]any{"n": "4"}}, object["metadata"])
		fields := object["spec"].(map[string]any)
		container := map[string]any{"args": []any{text, "4"}, "env": []any{map[string]any{"name": "N", "value": "4"}}}
		assert.Equal(t, map[string]any{
			"rayVersion":    "2.10",
			"headGroupSpec": map[string]any{"template": map[string]any{"spec": map[string]any{"priority": 4, "containers": []any{container}}}},
		}, fields["rayClusterConfig"])

		var serve map[string][]map[string]any
		require.NoError(t, yaml.Unmarshal([]byte(fields["serveConfigV2"].(string)), &serve))
		assert.Equal(t, map[string][]map[string]any{"applications": {{
			"args": map[string]any{"bare": "x" + text + "x", "replicas": 4, "list": []any{"a", 1}}, "double": text, "single": text,
		}}}, serve)
	})
}

func TestLimits(t *testing.T) {
	numbered := func(format string, count int) (text string) {
		for i := range count {
			text += fmt.Sprintf(format, i)
		}
		return text
	}
	const steps = "\nsteps: [sleep: 1s]"
	long := strings.Repeat("x", 100_000)
	for _, c := range []struct{ source, want string }{
		{"steps: [parallel: [" + strings.Repeat("sleep: 1s,", 201) + "]]\ngates: [sleep.a]", "a test has at most 200 steps, and this has 201"},
		{"gates: [" + strings.Repeat("true,", 1001) + "]" + steps, "a test has at most 1000 gates"},
		{"params: {" + numbered("a%d: 1,", 1001) + "}" + steps, "a test has at most 1000 params"},
		{"params: {a: " + long + "}\ndescription: a" + strings.Repeat("${{ a }}", 11) + steps, "1 MiB of text are filled in"},
		{"steps:\n  - own:\n      extra:\n        a: ${{ 1..200000 }}", "more than 100000 values"},
		{"x-a: &a " + strings.Repeat("<", 100_000) + "\nsteps: [command: *a, command: *a, command: *a]", "the test is more than 1536 KiB"},
		{"steps: [sleep: " + long + "]", "is not a duration"},
	} {
		_, err := resolve(c.source, "")
		code, reason := verdict.Of(err)
		assert.Equal(t, 11, code, c.want)
		assert.Contains(t, reason, c.want)
		assert.NotContains(t, reason, "\n")
		assert.Less(t, len(reason), 2100, c.want)
	}
}

func TestANumberUnderTestStaysANumberWhereItIsFilledIn(t *testing.T) {
	kinds, err := workflows.Kinds()
	require.NoError(t, err)
	plan, err := spec.Resolve(protocol.Request{Test: "t.yaml", Source: `
params: {cpus: 0.5, rates: [0.5, 1.5]}
under_test: [cpus, rates]
cluster: local
steps:
  - job: {run: x, runtime_env: {config: {share: "${{ cpus }}", twice: "${{ rates[0] * 4 }}"}}}
`}, nil, kinds)
	require.NoError(t, err)
	assert.Contains(t, string(plan.Steps[0].Config), `{"share":0.5,"twice":2}`)
}
