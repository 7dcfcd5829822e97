package e2e

import (
	"encoding/json"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"

	"github.com/longhaul-tests/longhaul/internal/protocol/runinfo"
	"github.com/longhaul-tests/longhaul/result"
)

// assertNowhereIn searches every file under a folder.
func assertNowhereIn(t *testing.T, dir string, texts ...string) {
	t.Helper()
	require.NoError(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		content, _ := os.ReadFile(path) // A folder has none.
		for _, text := range texts {
			assert.False(t, strings.Contains(string(content), text), "%s has %s", path, text)
		}
		return nil
	}))
}

func TestASecretThatIsEchoedIsMasked(t *testing.T) {
	defer light(t)()
	u := newUser(t)
	const planted = `PLANTED/a "b"&c+PLANTED`
	u.setenv("TOKEN="+planted, "PIN=1", "PLACE="+u.home)
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusUnauthorized)
		// The excerpt ends within the second.
		_ = json.NewEncoder(w).Encode([]string{r.Header.Get("Key"), strings.Repeat(".", 65), r.Header.Get("Key")})
	}))
	defer service.Close()

	u.write("output.json", `{"seen": %q, "count": 1}`, planted)
	run := u.expect(result.ExitStepFailed, "run", "--id=r", "--json", u.write("test.yaml", `
steps:
  - command: |
      echo "the token is $TOKEN"
      cp output.json "$TEST_OUTPUT_JSON"
  - load: {url: %q, duration: 1s, rate: 20, headers: {Key: {env: TOKEN}, Pin: {env: PIN}, Place: {env: PLACE}}}
`, service.URL))
	record := run.record()
	assert.Equal(t, map[string]any{"seen": "***", "count": 1.0}, stepOf(record, "command").Metrics)
	assert.Regexp(t, `^status 401, "\[\\"\*\*\*\\",\\"\.+\\",\\"\*\*\*"…$`, stepOf(record, "load").ErrorExamples["status 401"])
	assert.Equal(t, metric(t, record, "load", "requests"), float64(stepOf(record, "load").Errors["status 401"]))
	assert.Contains(t, u.expect(0, "logs", "r").stdout.String(), "the token is ***\n")
	assert.NotContains(t, run.stdout.String()+run.stderr.String(), "PLANTED")
	eventually(t, "the worker has ended", func() bool { return len(u.processes("--embedded-run")) == 0 })
	assertNowhereIn(t, u.home, "PLANTED")
}

func TestTheEmbeddedServerHasNoTestThatOthersCanRead(t *testing.T) {
	defer light(t)()
	u := newUser(t)
	u.write("PRIVATE.txt", "a body")
	u.write("test.yaml", `
# PRIVATE
params: {word: ""}
steps:
  - check: {url: %q, method: POST, headers: {A: PRIVATE}, request_body_file: PRIVATE.txt}
  - command: |
      : ${{ word }}; echo '{"speed": 4711}' > "$TEST_OUTPUT_JSON"
gates: ['"PRIVATE" != "" && command.speed > 0', command.speed > 5000]
`, mirror(t))
	u.expect(result.ExitGateFailed, "run", "--id=all", u.write("suite.yaml", "tests: [{test: test.yaml, params: {word: PRIVATE}}]"))
	record := u.verdict(result.ExitGateFailed, "run", "test.yaml", "--id=r", "--set=word=PRIVATE")
	assert.Equal(t, map[string]any{"word": "PRIVATE"}, record.Params)

	other, err := client.NewLazyClient(client.Options{HostPort: u.embeddedAddress()})
	require.NoError(t, err)
	defer other.Close()
	shown, err := runinfo.Describe(t.Context(), other, "r")
	require.NoError(t, err)
	assert.Equal(t, record.Reason, shown.Record.Reason)
	assert.EqualValues(t, 4711, metric(t, shown.Record, "command", "speed"))
	eventually(t, "the workers have ended", func() bool { return len(u.processes("--embedded-run")) == 0 })
	assertNowhereIn(t, filepath.Join(u.home, "embedded"), "PRIVATE", `"files":"`)
}

func TestLocustSendsAQueryFromTheEnvironment(t *testing.T) {
	defer light(t)()
	u := newLocustUser(t)
	u.setenv("KEY=PLANTED/" + strings.Repeat("long ", 40) + "key")
	record := u.verdict(result.ExitStepFailed, "run", u.write("test.yaml",
		"steps: [load: {tool: locust, url: %q, query: {key: {env: KEY}}, body: other, users: 1, rate_per_user: 5, duration: 1s, max_unmeasured: 1m}]", mirror(t)+"/?a=b"))
	assert.Contains(t, stepOf(record, "load").ErrorExamples["body"], "/?a=b&key=***…")
	assertNowhereIn(t, filepath.Join(u.home, "results"), "PLANTED")
}
