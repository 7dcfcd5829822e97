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
