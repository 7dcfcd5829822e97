package spec_test

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"net/url"
	"os/exec"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/workflow"
	"pgregory.net/rapid"

	_ "github.com/longhaul-tests/longhaul/internal/base/seeded"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/spec"
	"github.com/longhaul-tests/longhaul/internal/spec/bundle"
	"github.com/longhaul-tests/longhaul/step"
	"github.com/longhaul-tests/longhaul/workflows"
)

var files = fstest.MapFS{
	"app/serve.yaml":     {Data: []byte("applications:\n  - import_path: a:b\n")},
	"app/no-import.yaml": {Data: []byte("applications:\n  - name: a\n")},
	"_up/shared/x.py":    {},
}

type ownConfig struct {
	Counts []uint8        `json:"counts"`
	Extra  map[string]any `json:"extra"`
}

var own = step.NewKind("own", func(workflow.Context, step.Handle, ownConfig) (step.Output, error) { return step.Output{}, nil })

func resolve(source, size string, set ...string) (protocol.Plan, error) {
	return resolveWith(files, source, size, set...)
}

func resolveWith(files fs.FS, source, size string, set ...string) (protocol.Plan, error) {
	kinds, err := workflows.Kinds(own)
	if err != nil {
		return protocol.Plan{}, err
	}
	req := protocol.Request{Test: "t.yaml", Source: source, Size: size, Params: map[string]json.RawMessage{}}
	for _, pair := range set {
		name, value, _ := strings.Cut(pair, "=")
		req.Params[name], _ = json.Marshal(value)
	}
	return spec.Resolve(req, func(written string) (fs.File, error) { return files.Open(bundle.Name(written)) }, kinds)
}

func configOf[C any](t require.TestingT, s protocol.Step) (config C) {
	require.NoError(t, json.Unmarshal(s.Config, &config))
	return config
}

func TestParamsComeFromDefaultsThenSizeThenSet(t *testing.T) {
	plan, err := resolve(`
params: {users: 60, length: 5h, rate: 10, version: 2.10, counts: [1, 2], fast: false}
under_test: [version]
sizes:
  smoke: {users: 10, length: 4 min, timeout: 20m}
timeout: 7h
steps:
  - load:
      url: http://127.0.0.1/v${{ version }}
      users: ${{ users * 1.5 }}
      rate_per_user: ${{ rate }}
      duration: ${{ length }}
      insecure: ${{ fast }}
  - own: {counts: "${{ counts }}", extra: {a: [1, x]}}
`, "smoke", "users=20", "rate=0.5", "counts=3, 4,5", "fast=true")
	require.NoError(t, err)

	assert.Equal(t, map[string]any{"users": 20, "length": "4 min", "rate": 0.5, "version": "2.10", "counts": []any{3, 4, 5}, "fast": true}, plan.Params)
	assert.Equal(t, "t", plan.Test)
	assert.Equal(t, 20*time.Minute, plan.Timeout.Std())
	load := configOf[step.Load](t, plan.Steps[0])
	assert.EqualValues(t, "http://127.0.0.1/v2.10", load.URL)
	assert.Equal(t, 30, load.Users)
	assert.Equal(t, 0.5, load.RatePerUser)
	assert.Equal(t, 4*time.Minute, load.Duration.Std())
	assert.True(t, load.Insecure)
	assert.Equal(t, ownConfig{Counts: []uint8{3, 4, 5}, Extra: map[string]any{"a": []any{1.0, "x"}}}, configOf[ownConfig](t, plan.Steps[1]))
}

func TestAWrongSizeOrSetIsAUsageError(t *testing.T) {
	const source = "params: {users: 1, fast: true, counts: [1]}\nsizes: {smoke: {}}\nsteps: [sleep: 1s]"
	for want, args := range map[string][]string{
		"t.yaml has no size smok: did you mean smoke?":                                          {"smok"},
		"t.yaml has no param user: did you mean users?":                                         {"", "user=1"},
		`the param counts (t.yaml:1) is a list in which each value is a number, and "y" is not`: {"", "counts=[1, y]"},
		"t.yaml has no size s: use one of smoke\nt.yaml has no param fst: did you mean fast?":   {"s", "fst=1"},
		`the param users (t.yaml:1) is a number, and "ten" is not`:                              {"", "users=ten"},
		`the param users (t.yaml:1) is a number, and "" is not`:                                 {"", "users="},
		`the param users (t.yaml:1) is a number, and "1 # 2" is not`:                            {"", "users=1 # 2"},
		`the param fast (t.yaml:1) is true or false, and "1" is not`:                            {"", "fast=1"},
		`the param counts (t.yaml:1) is a list in which each value is a number, and "x" is not`: {"", "counts=1,x"},
	} {
		_, err := resolve(source, args[0], args[1:]...)
		code, reason := verdict.Of(err)
		assert.Equal(t, 10, code, want)
		assert.Equal(t, want, reason)
	}
}

func TestStepsGetIDsTimeoutsAndGuards(t *testing.T) {
	plan, err := resolve(`
cluster: local
x-request: &request {url: /, connections: 2}
steps:
  - check: /a
  - check: /b
  - {id: check_3, check: /c, setup: true, timeout: 1m}
  - check: /d
  - serve: {config: app/serve.yaml}
  - command: {run: ls, working_dir: ../shared}
  - parallel:
      - {id: a, load: {<<: *request, duration: forever}}
      - {id: b, load: {<<: *request, connections: 3, until: a, tool: hey}}
gates: [a.outage_s < 1]
`, "")
	require.NoError(t, err)

	var ids []string
	leaves := protocol.Leaves(plan.Steps)
	for _, s := range leaves {
		ids = append(ids, s.ID)
		assert.Equal(t, s.ID == "a" || s.ID == "b", s.Timeout == 0, "only a step that something else ends has no timeout: %s", s.ID)
		assert.Equal(t, s.ID == "check_3" || s.ID == "serve", s.Setup, s.ID)
		assert.Equal(t, s.ID == "a", s.OpenEnded, s.ID)
	}
	assert.Equal(t, []string{"check", "check_2", "check_3", "check_4", "serve", "command", "a", "b"}, ids)
	assert.Equal(t, 3, configOf[step.Load](t, leaves[7]).Connections)
	assert.Equal(t, []string{"app/serve.yaml", "app", "../shared"}, plan.Files)
	assert.EqualValues(t, "_up/shared", configOf[step.Command](t, leaves[5]).WorkingDir)
	assert.Equal(t, []string{"hey"}, plan.Tools)
	guards := map[string]string{}
	for _, guard := range plan.Guards {
		guards[guard.Step] += guard.Expr
	}
	assert.Contains(t, guards["b"], "outage_total_s")
	assert.NotContains(t, guards["a"], "outage_total_s", "its own gate replaces those on outages")
	assert.Contains(t, guards["a"], "availability", "and no other")
}

func TestErrorsNameTheLineAndTheCause(t *testing.T) {
	const load = "steps:\n  - load:\n      url: http://127.0.0.1/\n      duration: 1m\n"
	for _, c := range []struct{ source, want string }{
		{"# nothing\n", "1: the file is empty"},
		{"- a\n", "1: a test file is a mapping"},
		{"name: x\n", "1: a test needs steps"},
		{"steps: []\n", "1: steps must be a list of one or more steps"},
		{load + "gate: []\n", "5: unknown field gate: did you mean gates?"},
		{load + "---\nname: b\n", "6: a second document starts here"},
		{load + "      duration: 2m\n", "5: duration is given twice, first on line 4"},
		{"steps:\n\t- sleep: 1s\n", "2: not valid YAML: a tab indents this line"},
		{"params: {a: 1s}\nsteps:\n  - {sleep: ${{ a }}}\n", `3: not valid YAML: inside { } or [ ], put quotes`},
		{"name:\u00a0a\nteam: b\n", "1: not valid YAML: a no-break space"},
		{"```yaml\nname: a\n```\n", "1: not valid YAML: remove the Markdown fence"},
		{"params: {least: '0.9'}\n" + load + "gates:\n  - load.rate > least\n", `7: gate: invalid operation: > (mismatched types float64 and string); the param least is "0.9", not a number`},
		{load + "      conections: 2\n", "5: unknown field conections in load: did you mean connections?"},
		{load + "      timeout: 2m\n", "5: unknown field timeout in load: a step's timeout stands beside its kind"},
		{load + "    rate: 2\n", "5: unknown field rate beside load: indent it"},
		{load + "    sleep: 2s\n", "5: a step has one kind"},
		{load + "      connections: 2.5\n", "5: load.connections: needs a whole number, not 2.5"},
		{load + "      connections: -1\n", "5: load.connections: must be from 1 to 100000"},
		{load + "      connections: 0\n", "5: load.connections: must be from 1 to 100000"},
		{load + "      rate: 0\n", "5: load.rate: must be from 0.001"},
		{load + "      rate: 1,5\n", `5: load.rate: needs a number, not "1,5"`},
		{load + "      skip: 1m\n", "5: load.skip: 1m leaves nothing of 1m to measure"},
		{load + "      round: 60\n", "5: load.round: 60 has no unit"},
		{load + "      tool: hey\n      body: ok\n", "6: load.body: hey cannot honour this"},
		{load + "      tool: vegeta\n", `5: load.tool: "vegeta" is not available`},
		{load + "      headers: {A: \"x\\r\\nB: y\"}\n", "5: load.headers: the value of A has a line break"},
		{load + "      rate: ${{ rat }}\nparams: {rate: 1}\n", "5: load.rate: ${{ rat }}: unknown name rat: did you mean rate?"},
		{load + "      rate: ${{ 1\n", "5: load.rate: ${{ has no closing }}"},
		{"params: {d: 5}\nsteps:\n  - sleep: ${{ d }}\n", "3: sleep: 5 has no unit: write 5s, 5m or 5h (the value of d)"},
		{load + "params: {a: 1}\nsizes:\n  smoke: {b: 1}\n", "7: unknown param b"},
		{load + "gates:\n  - load.availabilities > 0.9\n", "6: gate: load has no metric availabilities: did you mean availability?"},
		{load + "gates:\n  - lod.availability > 0.9\n", "6: gate: unknown name lod: did you mean load?"},
		{load + "gates:\n  - load.last_round_throughput > 1\n", "6: gate: load has no metric last_round_throughput"},
		{load + "gates:\n  - load.availability\n", "6: gate: it must give true or false"},
		{load + "gates:\n  - load.availability > '1'\n", "6: gate: invalid operation"},
		{load + "gates:\n  - load.availability >\n", "6: gate: unexpected token"},
		{load + load[7:] + "gates:\n  - load.requests > 1\n", "9: gate: load could be any of several steps"},
		{"steps:\n  - {id: a, sleep: 1s}\n  - {id: A, sleep: 1s}\n", "3: the id A is taken, on line 2"},
		{"steps:\n  - {id: ../a, sleep: 1s}\n", `2: "../a" cannot be an id`},
		{"cluster:\n  kubray: {}\nsteps: [sleep: 1s]\n", "2: unknown kind of cluster kubray: did you mean kuberay?"},
		{load + "      connections: 1.000\n", "5: load.connections: 1.000 may mean 1 or 1000"},
		{load + "gates:\n  - ! (load.failures > 0)\n", "6: YAML drops the ! before"},
		{"params: {a: b}\nsteps:\n  - command: {run: ls, env: {'${{ a }}': c}}\n", "3: command.env: ${{ }} is filled in only in values"},
		{"params:\n  a: ['${{ 1 }}']\nsteps: [sleep: 1s]\n", "2: a param is a plain value"},
		{"params: {a: b c}\nsteps:\n  - command: |\n      cat <<'EOF'\n      ${{ a }}\n      EOF\n", `3: command: the value "b c" cannot be filled in within a quoted here-document`},
		{"cluster: local\nsteps: [actors: 5]\ngates: [actors.many_nodes_actor_tests_6.throughput > 1]", "3: gate: actors has no metric many_nodes_actor_tests_6: did you mean many_nodes_actor_tests_5?"},
		{"cluster: local\nsteps: [actors: 5]\ngates:\n  - (actors.many_nodes_actor_tests_6.thruput ?? 2) > 1", "4: gate: actors.many_nodes_actor_tests_6 has no metric thruput: use one of"},
		{"steps:\n  - sleep:\n", "2: sleep: give a duration"},
		{"steps:\n  - check: /a\n", "2: check.url: /a means the cluster's Serve endpoint"},
		{"steps:\n  - check: localhost:80\n", `2: check.url: "localhost:80" must start with http://`},
		{"steps:\n  - check: http://a:b@127.0.0.1/\n", "2: check.url: a password in a URL would be stored"},
		{load + "      tool: hey\n      round: 10s\ngates: [load.latency_p99_ms < 1]\n", "7: gate: load has no metric latency_p99_ms"},
		{"cluster: local\nsteps:\n  - serve: {app: echo, replicas: 9}\n", "3: serve: needs 9 CPUs, and the cluster has 8"},
		{"steps:\n  - serve: echo\n", "2: serve: needs a cluster"},
		{"cluster: local\nsteps:\n  - serve:\n      config: app/gone.yaml\n", "4: serve.config: app/gone.yaml does not exist"},
		{"cluster: local\nsteps:\n  - serve: {config: app/no-import.yaml}\n", "3: serve.config: app/no-import.yaml:2: the application has no import_path"},
		{"cluster: local\nsteps:\n  - serve: {app: echo, replicas: 0}\n", "3: serve.replicas: must be from 1"},
		{"cluster:\n  local:\n    nodes: 0\nsteps: [sleep: 1s]\n", "3: local.nodes: must be from 1"},
		{"cluster:\n  local:\n    ray_version: 2; rm\nsteps: [sleep: 1s]\n", "3: local.ray_version: must be a version"},
		{"steps:\n  - load: {url: 'http://h/', until: x}\n", "2: until needs a parallel"},
		{"steps:\n  - parallel:\n    - {id: a, load: {url: 'http://h/', until: c}}\n    - {id: b, sleep: 1s}\n", "3: until: c is no other member"},
	} {
		_, err := resolve(c.source, "")
		code, reason := verdict.Of(err)
		assert.Equal(t, 11, code, c.source)
		assert.True(t, strings.HasPrefix(reason, "t.yaml:"+c.want) && !strings.Contains(reason, "\n"), "%s\nwant: %s\ngot:  %s", c.source, c.want, reason)
	}
}

func TestStepsThatWaitForEachOtherAreRefused(t *testing.T) {
	_, err := resolve("steps:\n  - parallel:\n    - {id: a, load: {url: 'http://h/', until: b}}\n    - {id: b, load: {url: 'http://h/', until: a}}\n", "")
	assert.ErrorContains(t, err, "t.yaml:3: until: these steps wait for each other")
}

func TestAliasesCannotExplode(t *testing.T) {
	source := "x-0: &a0 [x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 20; i++ {
		source += fmt.Sprintf("x-%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 8))
	}
	for _, source := range []string{source, "steps: &a [*a]"} {
		_, err := resolve(source, "")
		assert.ErrorContains(t, err, "with its aliases expanded")
	}
}

var awkwardText = rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]string{
	"a", " ", "'", `"`, `\`, "\n", "$(echo x)", "`echo x`", "$HOME", "${{ text }}", "*", ";", "&", "#", ")", "EOF", ": ", "é", "%",
}), 0, 6), func(parts []string) string { return strings.Join(parts, "") })

func TestAValueStaysAValueInAScript(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := awkwardText.Draw(t, "text")
		plan, err := resolve(`
params: {text: ""}
steps:
  - command: |
      # Don't mind this: ${{ text }}
      printf '<%s>' ${{ text }} "d${{ text }}" 's${{ text }}' "$(printf %s. ${{ text }})"
      cat <<'NO-TEXT'
      NO-TEXT
      cat <<EOF # A comment.
      it's ${{ text }}
      EOF
      printf '<%s>' ${{ text }}
`, "", "text="+text)
		require.NoError(t, err)
		output, err := exec.Command(rapid.SampledFrom([]string{"sh", "bash"}).Draw(t, "shell"), "-ec", string(configOf[step.Command](t, plan.Steps[0]).Run)).CombinedOutput()
		require.NoError(t, err, "%s", output)
		assert.Equal(t, fmt.Sprintf("<%s><d%[1]s><s%[1]s><%[1]s.>it's %[1]s\n<%[1]s>", text), string(output))
	})
}

func TestAValueStaysAValueInARequest(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := awkwardText.Draw(t, "text")
		plan, err := resolve(`
params: {text: "", base: "http://127.0.0.1:8000"}
steps:
  - check:
      url: ${{ base }}/a?q=${{ text }}&r=1
      request_body: ${{ text }}
      body: ${{ "<" + text }}
`, "", "text="+text)
		require.NoError(t, err)
		check := configOf[step.Check](t, plan.Steps[0])
		parsed, err := url.Parse(string(check.URL))
		require.NoError(t, err)
		assert.Equal(t, url.Values{"q": {text}, "r": {"1"}}, parsed.Query())
		assert.Equal(t, text, check.RequestBody)
		assert.Equal(t, "<"+text, *check.Body)
	})
}

func TestAValueThatBashsArithmeticWouldRunIsRefused(t *testing.T) {
	for script, refused := range map[string]bool{
		"echo $(( ${{ n }} + 1 ))": true, "n=${{ n }}; [[ $n -gt 1 ]]": true, "echo ${PATH:${{ n }}}": true, "echo ${{ n }}": false,
	} {
		source := fmt.Sprintf("params: {n: x}\nsteps: [command: %q]", script)
		_, err := resolve(source, "", "n=a[$(touch ran)]")
		assert.Equal(t, refused, err != nil && strings.Contains(err.Error(), "could run as a command"), script)
		_, err = resolve(source, "", "n=[1, 2] cost $3")
		assert.NoError(t, err, script)
	}
}
