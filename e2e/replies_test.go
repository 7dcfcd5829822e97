package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// mirror answers with what it got, as JSON, and redirects /moved.
func mirror(t *testing.T) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/moved" {
			http.Redirect(w, r, "/login", http.StatusFound)
			return
		}
		body, _ := io.ReadAll(r.Body)
		_, _ = fmt.Fprintf(w, `{"got": "%s %s %x"}`, r.RequestURI, r.Header["A"], body)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

const (
	queryKey   = "QUERY_KEY=a key"
	binaryBody = "\x00\xff"
	mirrored   = `x-request: &request
  url: %[1]s?q=é
  query: {key: {env: QUERY_KEY}}
  method: POST
  headers: {A: [1, 2]}
  request_body_file: data/body.bin
  assert: json.got == "/?q=%%C3%%A9&key=a%%20key [1 2] 00ff"
`
)

func TestEveryKindOfRequestIsSentAndJudgedAlike(t *testing.T) {
	defer light(t)()
	u, url := newUser(t), mirror(t)
	u.setenv(queryKey)
	body := u.write("data/body.bin", binaryBody)
	record := u.verdict(40, "run", u.write("test.yaml", mirrored+`
steps:
  - check: {<<: *request, metrics: true}
  - warm_up: *request
  - load: {<<: *request, rate: 10, duration: 1s, max_unmeasured: 1m}
  - {id: moved, check: "%[1]s/moved"}
`, url))
	assert.Regexp(t, `^moved: .* a redirect to "/login"`, record.Reason)
	assert.Zero(t, metric(t, record, "load", "failures"))

	u.expect(0, "load", url, "-d", "500ms", "-H", "A: 1", "-H", "a: 2", "--request-body-file", body, "--contains", "[1 2] 00ff")
	u.expect(0, "load", url+"/moved", "-d", "500ms", "--status", "2xx,302")
	assert.Contains(t, u.expect(40, "load", url+"/moved", "-d", "500ms").stderr.String(), `a redirect to "/login"`)
}

func TestEveryNodeGetsTheBodiesAndTheRules(t *testing.T) {
	defer heavy(t)()
	u := newRayUser(t)
	u.setenv(queryKey)
	u.write("data/body.bin", binaryBody)
	// The first sender dies as it tries the binary.
	deadly := filepath.Join(u.dir, u.write("deadly", "#!/bin/sh\nmkdir %q && kill -9 $PPID\nexec %q \"$@\"\n", u.dir+"/died", binary))
	require.NoError(t, os.Chmod(deadly, 0o755))
	record := u.verdict(40, "run", u.write("test.yaml", mirrored+`
cluster: {local: {nodes: 2}}
steps:
  - {id: streams, load: {url: %[2]q, on: every_node, binary: %[4]q, %[3]s}}
  - warm_up: {<<: *request, on: every_node}
  - load: {<<: *request, on: every_node, rate: 10, duration: 1s, max_unmeasured: 1m}
  - {id: wrong, warm_up: {<<: *request, on: every_node, contains: absent}}
`, mirror(t), liner(t), u.stagedStreams(), deadly))
	assert.DirExists(t, u.dir+"/died")
	assertStagedStreams(t, record, "streams")
	assert.Regexp(t, `^wrong: on the node .* does not contain "absent"`, record.Reason)
	assert.Zero(t, metric(t, record, "load", "failures"))
}

// The nodes of a cluster that is not local get the file in the job's package.
func (h *hosted) bodyFile(t *testing.T) {
	g := h.newGuest(t)
	g.write("data/body.bin", binaryBody)
	g.setenv(queryKey)
	g.verdict(0, "run", "--ray-address", g.url, g.write("test.yaml", mirrored+"cluster: local\nsteps: [warm_up: {<<: *request, on: every_node}]", mirror(t)))
}
