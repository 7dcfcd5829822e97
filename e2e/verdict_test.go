package e2e

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/result"
)

func TestVerdicts(t *testing.T) {
	defer light(t)()
	u, s := newUser(t), newService(t, 0)
	for _, c := range []struct {
		test   string
		code   int
		status result.Status
		reason string
	}{
		{`{steps: [check: {url: "URL", body: ok}, check: {url: "URL", status: 200}]}`, 0, result.Passed, ""},
		{`{steps: [check: {url: "URL", body: "375"}]}`, 40, result.Failed, `check: GET URL failed: the body was "ok", not "375"`},
		{`{steps: [check: {url: "URL", status: 404}]}`, 40, result.Failed, `check: GET URL failed: status 200 instead of 404, "ok"`},
		{`{steps: [command: "echo it broke >&2; exit 3"]}`, 40, result.Failed, "command: the command exited with 3: it broke"},
		{`{steps: [command: "false | cat; echo done"]}`, 40, result.Failed, "command: the command exited with 1"},
		{`{steps: [command: ./upgarde.sh]}`, 11, result.StatusOf(11),
			"command: the test is at fault: the shell could not run the command: line 1: ./upgarde.sh: No such file or directory"},
		{`{steps: [{command: sleep 1000, timeout: 1s}]}`, 40, result.Failed, "command: it ran past its timeout of 1s"},
		{`{steps: [parallel: [sleep: 1h, command: exit 1]]}`, 40, result.Failed, "command: the command exited with 1"},
		{`{steps: [command: 'echo "{\"x\": 0.9969}" > $TEST_OUTPUT_JSON'], gates: [command.x > 0.9995]}`, 41, result.Failed, "command.x was 0.9969, but must be above 0.9995"},
		{`{steps: [command: "true"], gates: [command.x < 1]}`, 41, result.Failed, "command.x was not measured, so the gate command.x < 1 cannot pass"},
		{`{timeout: 8s, steps: [sleep: 1h]}`, 42, result.Timeout, "the test ran past its timeout of 8s: it was at step 1 of 1: sleep"},
		{`{steps: [check: {url: "URL", headers: {Authorization: {env: NOT_SET}}}]}`, 12, result.InfraError,
			"check: the header Authorization needs $NOT_SET on the worker, which is not set or has a line break"},
	} {
		record := u.verdict(c.code, "run", u.write("test.yaml", "%s", strings.ReplaceAll(c.test, "URL", s.URL)))
		assert.Equal(t, c.status, record.Status, c.test)
		assert.Equal(t, strings.ReplaceAll(c.reason, "URL", s.URL), record.Reason)
		assert.Equal(t, record, u.stored(record.ID))
	}
}

func TestBadInputStartsNothing(t *testing.T) {
	defer light(t)()
	u := newUser(t)
	invalid := u.expect(11, "run", u.write("bad.yaml", "steps:\n  - lod: {}\n  - sleep: 5\n"))
	assert.Equal(t, "bad.yaml:2: unknown step lod: did you mean load?\nbad.yaml:3: sleep: 5 has no unit: write 5s, 5m or 5h\n", invalid.stderr.String())
	u.expect(11, "run", "missing.yaml")
	u.expect(10, "run", "serve-soak", "--set", "replica=3")
	u.expect(10, "run", "serve-soak", "--results", "gs://bucket")
	u.expect(10, "status", "no-such-run")
	u.expect(10, "worker")
	assert.NoFileExists(t, filepath.Join(u.home, "embedded", "temporal.db"))
}

func TestAPassThatCannotBeSavedIsNoPass(t *testing.T) {
	defer light(t)()
	u := newUser(t)
	file := u.write("test.yaml", "steps:\n  - command: until mv out moved && touch out && test -f out; do rm -rf moved; done\n")
	record := u.verdict(18, "run", file, "--results", "out")
	assert.Contains(t, record.Reason, "the test passed, and the result was not saved")
	assert.Equal(t, result.Passed, stepOf(record, "command").Status)

	for range 2 { // The second time it joins a run that never had a plan.
		assert.Contains(t, u.verdict(18, "run", file, "--results", "out", "--id", "no-store").Reason, "the results store failed")
	}
}

func TestAnIDRunsOnce(t *testing.T) {
	defer light(t)()
	u := newUser(t)
	file := u.write("test.yaml", "params: {code: 7}\nsteps:\n  - command: echo ran >> runs; exit ${{ code }}\n")
	first, second := u.start("run", file, "--id", "once", "--json"), u.start("run", file, "--id", "once", "--json")
	record := first.exits(40).record()
	assert.Equal(t, record, second.exits(40).record())
	assert.Contains(t, u.expect(10, "run", file, "--id", "once", "--set", "code=0").stderr.String(), "with code=7, not 0")
	assert.Equal(t, record, u.verdict(40, "run", file, "--id", "once", "--results", "elsewhere"), "Temporal knows the id")

	stranger := newUser(t)
	stranger.dir = u.dir
	results := filepath.Join(u.home, "results")
	assert.Equal(t, record, stranger.verdict(40, "run", file, "--id", "once", "--results", results), "the store knows the id")
	assert.Equal(t, "ran\n", u.read("runs"))

	var listed []result.Record
	require.NoError(t, json.Unmarshal([]byte(u.expect(0, "list", "--json").stdout.String()), &listed))
	assert.Equal(t, []result.Record{record}, listed)
}

func TestFinishAndCancel(t *testing.T) {
	defer light(t)()
	u := newUser(t)
	file := u.write("test.yaml", "params: {length: 1h}\nsteps:\n  - sleep: ${{ length }}\n  - command: touch after\n")
	assert.Equal(t, "bounded\n", u.expect(0, "run", file, "--id", "bounded", "--detach").stdout.String())
	open := u.verdict(0, "status", "bounded")
	assert.Equal(t, result.Running, open.Status)
	assert.Nil(t, open.ExitCode)
	assert.Contains(t, u.expect(10, "finish", "bounded").stderr.String(), "no step that runs forever")
	assert.Equal(t, result.Cancelled, u.verdict(0, "cancel", "bounded").Status)
	u.expect(130, "watch", "bounded")
	assert.NoFileExists(t, filepath.Join(u.dir, "after"))

	u.expect(0, "run", file, "--id", "endless", "--set", "length=forever", "--detach")
	u.expect(0, "finish", "endless")
	assert.FileExists(t, filepath.Join(u.dir, "after"))
}

func TestValuesStayValuesAndSecretsStaySecret(t *testing.T) {
	defer light(t)()
	const secret, text = "s3cr3t-t0ken", "a b&c='d' \"$(touch pwned)\" ${{ 1 }}\n`e`"
	var good atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+secret || r.URL.Query().Get("q") != text || r.URL.Query().Get("key") != text+secret {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		good.Add(1)
	}))
	defer server.Close()
	u := newUser(t)
	u.setenv("TOKEN=" + secret)
	record := u.verdict(0, "run", "--set", "text="+text, u.write("test.yaml", `
params: {text: ""}
x-request: &request
  url: %s/?q=${{ text }}
  headers: {Authorization: {text: "Bearer ", env: TOKEN}}
  query: {key: {text: "${{ text }}", env: TOKEN}}
steps:
  - check: *request
  - warm_up: {<<: *request, requests: 3}
  - warm_up: {<<: *request, requests: 2, blocking: false}
  - load: {<<: *request, duration: 2s, rate: 5, max_unmeasured: 1m}
  - command: printf %%s ${{ text }} > printed
gates: [load.failures == 0]
`, server.URL))

	assert.EqualValues(t, 6+metric(t, record, "load", "requests"), good.Load())
	assert.Equal(t, text, u.read("printed"))
	assert.NoFileExists(t, filepath.Join(u.dir, "pwned"))
	eventually(t, "the worker has gone", func() bool { return len(u.processes("--embedded-run")) == 0 })
	require.NoError(t, filepath.WalkDir(u.home, func(path string, _ os.DirEntry, _ error) error {
		content, _ := os.ReadFile(path)
		assert.False(t, strings.Contains(string(content), secret), path)
		return nil
	}))
}

func TestABackgroundProcessLastsUntilTheRunEnds(t *testing.T) {
	defer light(t)()
	u := newUser(t)
	u.write("code/start.sh", "sleep 1000 &\necho $! > pid\n")
	u.verdict(0, "run", u.write("test.yaml", `
steps:
  - {setup: true, command: {run: sh start.sh, working_dir: code}}
  - command: {run: kill -0 $(cat pid), working_dir: code}
`))
	assert.Empty(t, u.processes("sleep 1000"))
	assert.NoFileExists(t, filepath.Join(u.dir, "code", "pid"), "the script ran in a copy")
}
