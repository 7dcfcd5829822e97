package starter

import (
	"crypto/rand"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/catalog"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/workflows"
)

// inSuiteFolder makes the working directory one that has some tests, and suite.yaml.
func inSuiteFolder(t *testing.T, suite string) {
	t.Chdir(t.TempDir())
	for name, content := range map[string]string{
		"suite.yaml":  suite,
		"plain.yaml":  "steps: [sleep: 1s]",
		"image.yaml":  "team: infra\nparams: {image: '', tags: [a], n: 1}\nsizes: {smoke: {}, big: {n: 9}}\nsteps: [sleep: 1s]",
		"broken.yaml": "steps:\n  - slep: 1s",
		"ships.yaml":  "params: {n: 1}\nsteps: [command: {run: ls, working_dir: code}]",
		"code/data":   "",
		"ray.yaml":    "attach: {address: 'http://head:8265'}",
	} {
		require.NoError(t, os.MkdirAll(filepath.Dir(name), 0o700))
		require.NoError(t, os.WriteFile(name, []byte(content), 0o600))
	}
}

// runsOf words each run of a suite as "name size param=value".
func runsOf(t *testing.T, test Test) (runs []string) {
	t.Helper()
	prepared, err := Prepare(test)
	require.NoError(t, err)
	for _, m := range prepared.request.Suite.Plan.Members {
		words := []string{m.Name, m.Request.Size, map[bool]string{true: "unstable"}[m.Unstable]}
		for _, name := range slices.Sorted(maps.Keys(m.Request.Params)) {
			var text string
			require.NoError(t, json.Unmarshal(m.Request.Params[name], &text))
			words = append(words, name+"="+text)
		}
		runs = append(runs, strings.Join(strings.Fields(strings.Join(words, " ")), " "))
	}
	return runs
}

func TestAMatrixReachesTheTestsThatTakeIt(t *testing.T) {
	inSuiteFolder(t, `
params: {scale: 2}
matrix: {ray_version: [2.9, 2.10]}
tests:
  - {test: serve-soak, size: smoke, matrix: {tool: [builtin, hey]}}
  - plain.yaml
  - test: image.yaml
    params: {image: "ray:${{ ray_version }}", tags: [1.10, "a, b", "${{ scale }}"], n: "${{ scale * 2 }}"}
    stable: ${{ ray_version == 2.9 }}
  - {test: many-actors, name: pinned, params: {ray_version: 2.54.0}}
`)
	assert.Equal(t, []string{
		"serve-soak-2.9-builtin smoke ray_version=2.9 tool=builtin", "serve-soak-2.9-hey smoke ray_version=2.9 tool=hey",
		"serve-soak-2.10-builtin smoke ray_version=2.10 tool=builtin", "serve-soak-2.10-hey smoke ray_version=2.10 tool=hey",
		"plain",
		`image-2.9 image=ray:2.9 n=4 tags=[1.10, "a, b", 2]`, `image-2.10 unstable image=ray:2.10 n=4 tags=[1.10, "a, b", 2]`,
		"pinned ray_version=2.54.0",
	}, runsOf(t, Test{Name: "suite.yaml"}))

	assert.Equal(t, []string{"serve-soak-2.53.0-hey smoke ray_version=2.53.0 tool=hey", "plain", "pinned smoke ray_version=2.54.0"},
		runsOf(t, Test{Name: "suite.yaml", Size: "smoke", Params: map[string]string{"ray_version": "2.53.0", "tool": "hey"}, Only: []string{"serve-soak", "p*"}}))
	assert.Equal(t, []string{`image-2.10 unstable image=ray:2.10 n=10 tags=x`},
		runsOf(t, Test{Name: "suite.yaml", Params: map[string]string{"scale": "5", "tags": "x"}, Teams: []string{"infra"}, Only: []string{"*-2.10"}}))
}

func TestValuesThatMakeNoNameAreNumbered(t *testing.T) {
	inSuiteFolder(t, "tests: [{test: image.yaml, matrix: {image: ['a/b', 'a:b']}}]")
	assert.Equal(t, []string{"image-image1 image=a/b", "image-image2 image=a:b"}, runsOf(t, Test{Name: "suite.yaml"}))
}

func TestTheReleaseSuiteHasEveryBuiltInTest(t *testing.T) {
	var want []string
	for _, name := range catalog.Names() {
		want = append(want, name+" smoke ray_version=2.54.0")
	}
	assert.ElementsMatch(t, want, runsOf(t, Test{Name: "release", Size: "smoke", Params: map[string]string{"ray_version": "2.54.0"}}))
}

func TestAWrongSuiteIsReportedWithItsLine(t *testing.T) {
	for suite, want := range map[string]string{
		"tests:":                                "suite.yaml:1: tests must be a list",
		"max_parallels: 2\ntests: [plain.yaml]": "suite.yaml:1: unknown field max_parallels: did you mean max_parallel?",
		"max_parallel: 0\ntests: [plain.yaml]":  "suite.yaml:1: max_parallel: must be 1 or more",
		"tests:\n  - serve-sock":                "suite.yaml:2: serve-sock is neither a file nor a built-in test: did you mean serve-soak?",
		"tests:\n  - gone.yaml":                 "suite.yaml:2: open gone.yaml",
		"tests:\n  - release":                   "suite.yaml:2: release is a suite",
		"tests:\n  - suite.yaml":                "suite.yaml:2: suite.yaml is a suite",
		"tests:\n  - broken.yaml":               "suite.yaml:2: broken.yaml:2: unknown step slep",
		"tests:\n  - serve-soak: {size: smoke}": "suite.yaml:2: give a test's name or file",
		"tests:\n  -":                           "give a test's name or file",
		"tests:\n  - plain.yaml\n  - {test: image.yaml, name: Plain}":  "suite.yaml:3: the name Plain is taken, on line 2",
		"tests:\n  - {test: plain.yaml, name: ../up}":                  `suite.yaml:2: "../up" cannot name a run`,
		"tests:\n  - test: plain.yaml\n    stabel: false":              "suite.yaml:3: unknown field stabel: did you mean stable?",
		"tests:\n  - test: plain.yaml\n    stable: maybe":              "suite.yaml:3: stable: needs true or false",
		"tests:\n  - test: plain.yaml\n    size: smoke":                "suite.yaml:2: plain.yaml has no size smoke",
		"tests:\n  - test: image.yaml\n    params: {imag: x}":          "suite.yaml:3: image.yaml has no param imag: did you mean image?",
		"tests:\n  - test: image.yaml\n    params: {n: many}":          "suite.yaml:2: the param n (image.yaml:2) is a number",
		"tests:\n  - test: image.yaml\n    params: {n: '${{ nope }}'}": "suite.yaml:3: params.n: ${{ nope }}",
		"tests:\n  - test: image.yaml\n    matrix: {m: [1]}":           "suite.yaml:3: image.yaml has no param m",
		"matrix:\n  ray_versions: [1]\ntests: [serve-soak]":            "suite.yaml:2: matrix: no test takes ray_versions: did you mean ray_version?",
		"matrix:\n  n: 1, 2\ntests: [image.yaml]":                      "suite.yaml:2: matrix.n: needs a list",
		"matrix:\n  n: []\ntests: [image.yaml]":                        "suite.yaml:2: matrix.n: needs one or more values",
		"matrix:\n  n: [1, 1]\ntests: [image.yaml]":                    `suite.yaml:2: matrix.n: has "1" twice`,
		"matrix:\n  n: [1, null]\ntests: [image.yaml]":                 "suite.yaml:2: matrix.n: has an empty value",
		"params: {n: 1}\nmatrix: {n: [1]}\ntests: [image.yaml]":        "suite.yaml:2: n is both a param and in the matrix",
		"size: smoke\ntests: [plain.yaml]":                             "suite.yaml:1: size: no test has sizes",

		"x-ten: &ten [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]\nmatrix: {n: *ten, image: *ten}\ntests:\n  - {test: image.yaml, matrix: {tags: [a, b, c, d, e, f, g, h, i, j]}}\n  - plain.yaml": "suite.yaml:5: a suite has at most 1000 runs, and with this test it has 1001",
	} {
		inSuiteFolder(t, suite)
		_, err := Prepare(Test{Name: "suite.yaml"})
		code, reason := verdict.Of(err)
		assert.Equal(t, result.ExitInvalidInput, code, suite)
		assert.Contains(t, reason, want, suite)
	}
}

func TestAFlagThatReachesNoTestIsRefused(t *testing.T) {
	inSuiteFolder(t, "matrix: {n: [1]}\ntests: [plain.yaml, image.yaml, serve-soak]")
	for want, test := range map[string]Test{
		"has no test plane: did you mean plain?": {Only: []string{"image", "plane"}},
		"has no test of the team core":           {Teams: []string{"core"}},
		"has both one of those names":            {Only: []string{"plain"}, Teams: []string{"serve"}},
		"serve-soak has no size big":             {Size: "big"},
		"no test of suite.yaml has the size":     {Size: "smoke", Only: []string{"plain"}},
		"has the param imag: did you mean image": {Params: map[string]string{"imag": "x"}},
		"has the param replicas":                 {Params: map[string]string{"replicas": "2"}, Teams: []string{"infra"}},
		`is a number, and "many" is not`:         {Params: map[string]string{"replicas": "many"}},
		"needs one or more values":               {Params: map[string]string{"n": ""}},
	} {
		test.Name = "suite.yaml"
		_, err := Prepare(test)
		code, reason := verdict.Of(err)
		assert.Equal(t, result.ExitUsage, code, want)
		assert.Contains(t, reason, want)
	}
	_, err := Prepare(Test{Name: "plain.yaml", Only: []string{"plain"}})
	assert.ErrorContains(t, err, "apply to a suite")
}

func TestShippedFilesTravelOnceAndWithinTemporalsLimits(t *testing.T) {
	kinds, err := workflows.Kinds()
	require.NoError(t, err)
	prepare := func(values string) (*Prepared, error) {
		inSuiteFolder(t, "matrix: {n: ["+values+"]}\ntests: [ships.yaml, {test: many-actors, cluster: ray.yaml}]")
		noise := make([]byte, 900<<10)
		_, _ = rand.Read(noise) // It never fails.
		require.NoError(t, os.WriteFile("code/data", noise, 0o600))
		return Prepare(Test{Name: "suite.yaml"})
	}
	prepared, err := prepare("1, 2, 3, 4")
	require.NoError(t, err)
	encoded, err := json.Marshal(prepared.request)
	require.NoError(t, err)
	assert.Less(t, len(encoded), 1300<<10)

	t.Chdir(t.TempDir()) // A worker has none of the files.
	var received protocol.Request
	require.NoError(t, json.Unmarshal(encoded, &received))
	plan, err := catalog.ResolveSuite(received, kinds)
	require.NoError(t, err)
	require.Len(t, plan.Members, 5)
	assert.Greater(t, len(plan.RequestOf(plan.Members[3]).Files), 900<<10)
	attached, err := catalog.Resolve(plan.RequestOf(plan.Members[4]), kinds)
	require.NoError(t, err)
	assert.Equal(t, "http://head:8265", attached.Cluster.Attach.Address)

	prepared, err = prepare("1, 2, 3, 4, 5, 6, 7, 8, 9")
	require.NoError(t, err)
	encoded, err = json.Marshal(prepared.request)
	require.NoError(t, err)
	assert.Less(t, len(encoded), 100<<10, "for so many runs, the files go through the store")

	var values []string
	for n := range 200 {
		values = append(values, strconv.Itoa(n))
	}
	inSuiteFolder(t, "matrix: {n: ["+strings.Join(values, ",")+"]}\ntests: [long.yaml]")
	require.NoError(t, os.WriteFile("long.yaml", []byte("params: {n: 1}\nsteps: [sleep: 1s]\n#"+strings.Repeat("x", 200<<10)), 0o600))
	_, err = Prepare(Test{Name: "suite.yaml"})
	assert.ErrorContains(t, err, "split the suite")
}

func TestASuiteMatchesOnlyTheSameRunsInAnyCheckout(t *testing.T) {
	prepare := func(test Test) *Prepared {
		inSuiteFolder(t, "tests: [image.yaml, ships.yaml]")
		test.Name, _ = filepath.Abs("suite.yaml")
		prepared, err := Prepare(test)
		require.NoError(t, err)
		return prepared
	}
	run := prepare(Test{}).plan.NewRecord("id", 1, nil, time.Now())
	assert.NoError(t, prepare(Test{MaxParallel: 2}).Matches(run))
	assert.Error(t, prepare(Test{Only: []string{"image"}}).Matches(run))
	assert.Error(t, prepare(Test{Params: map[string]string{"n": "2"}}).Matches(run))
}

func TestAnInputThatWasTypedByHand(t *testing.T) {
	kinds, err := workflows.Kinds()
	require.NoError(t, err)
	inSuiteFolder(t, "")
	resolve := func(workflow, input string) error {
		var req protocol.Request
		require.NoError(t, json.Unmarshal([]byte(input), &req), input)
		passedOn, err := json.Marshal(req)
		require.NoError(t, err)
		req = protocol.Request{}
		require.NoError(t, json.Unmarshal(passedOn, &req))
		if workflow == protocol.SuiteWorkflow {
			_, err = catalog.ResolveSuite(req, kinds)
		} else {
			_, err = catalog.Resolve(req, kinds)
		}
		return err
	}
	assert.NoError(t, resolve(protocol.TestWorkflow, `{"test": "serve-soak", "size": "smoke", "params": {"replicas": 2, "duration": "1m"}, "labels": {"a": "b"}}`))
	assert.NoError(t, resolve(protocol.SuiteWorkflow, `{"suite": "release", "size": "smoke"}`))
	assert.NoError(t, resolve(protocol.SuiteWorkflow, `{"suite": {"name": "release", "teams": ["core"], "max_parallel": 2}}`))
	for input, want := range map[string]string{
		`null`:                                   "names nothing to run",
		`"serve-soak"`:                           "must be a JSON object",
		`{"test": "serve-soak", "sizes": "x"}`:   "unknown field sizes: did you mean size?",
		`{"test": "serve-soak", "size": 1}`:      "size needs text, and has a JSON number",
		`{"test": "serve-soak", "keep": 60}`:     "keep needs text",
		`{"test": "serve-soak", "params": [1]}`:  "params needs an object",
		`{"test": "serve-soak", "size": "smok"}`: "did you mean smoke?",
		`{"test": "plain.yaml"}`:                 "there is no built-in test plain.yaml",
		`{"test": "release"}`:                    "longhaul.Suite",
		`{"suite": "release"}`:                   "longhaul.Suite",
	} {
		assert.ErrorContains(t, resolve(protocol.TestWorkflow, input), want, input)
	}
	for input, want := range map[string]string{
		`{"suite": "serve-soak"}`:                       "longhaul.Test",
		`{"suite": {"name": "release", "team": ["x"]}}`: "unknown field team: did you mean teams?",
		`{"suite": {"name": "release", "only": "x"}}`:   "only needs a list",
		`{"suite": {"name": "release", "plan": {}}}`:    "not one that longhaul made",
		// A worker does not read its own files for whoever starts a workflow.
		`{"source": "tests: [plain.yaml]"}`:                             "there is no built-in test plain.yaml",
		`{"source": "tests: [{test: many-actors, cluster: ray.yaml}]"}`: "only the longhaul command can send",
	} {
		assert.ErrorContains(t, resolve(protocol.SuiteWorkflow, input), want, input)
	}
}
