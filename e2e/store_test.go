package e2e

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/store/s3test"
	"github.com/longhaul-tests/longhaul/result"
)

// client gives a user who reaches the bucket through a proxy of their own.
func (b *bucket) client(t *testing.T) (*user, *s3test.Proxy) {
	proxy := b.server.NewProxy()
	t.Cleanup(proxy.Close)
	u := newUser(t)
	u.setenv(s3test.Env(proxy.URL)...)
	return u, proxy
}

// failOnceBegun takes the store down from when the user's run has made the file "begun".
func failOnceBegun(u *user, proxy *s3test.Proxy) {
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, pass http.Handler) {
		if u.read("begun") != "" {
			s3test.Down(w, r, pass)
			return
		}
		pass.ServeHTTP(w, r)
	})
}

func spools(u *user) []string {
	found, _ := filepath.Glob(filepath.Join(u.home, "spool", "*"))
	return found
}

func TestResultsInS3(t *testing.T) {
	defer light(t)()
	b := newBucket(t)
	for name, test := range map[string]func(*testing.T){
		"an outage": b.outlastedOutage, "a pass that is not saved": b.unsavedPass, "refusals": b.refusals, "a full disk": b.fullDisk,
	} {
		t.Run(name, test)
	}
}

func (b *bucket) outlastedOutage(t *testing.T) {
	u, proxy := b.client(t)
	s := newService(t, 10)
	failOnceBegun(u, proxy)
	run := u.start("run", "--id", "soak", "--results", b.location, "--json", u.write("test.yaml", `
steps:
  - {id: first, command: echo 1 | tee begun}
  - load: {url: %q, duration: 3s, round: 1s, connections: 2, max_unmeasured: 1m}
  - {id: last, command: echo 2 | tee ended}
gates: [load.outage_s < 60, load.availability > 0.85]
`, s.URL))
	eventually(t, "every step has run with no store", func() bool { return u.read("ended") != "" })
	eventually(t, "the outage shows", func() bool { return strings.Contains(run.stderr.String(), "the results store failed") })
	assert.NotContains(t, u.expect(0, "status", "soak").stdout.String(), "PASSED")
	assert.Empty(t, b.read("soak/attempt-1/steps/first/log/000001.log"))
	proxy.Intercept(nil)

	record := run.exits(0).record()
	s.assertCounted(record, "load")
	assert.Len(t, b.chunks("soak/attempt-1/steps/load/rounds/", ".json"), 3)
	eventually(t, "the spool is gone", func() bool { return len(spools(u)) == 0 })

	stranger, _ := b.client(t)
	assert.Equal(t, record, stranger.verdict(0, "status", "soak", "--results", b.location))
	assert.Contains(t, stranger.expect(0, "status", "soak", "--results", b.location).stdout.String(), b.location+"/soak/result.json")
	assert.Contains(t, stranger.expect(0, "list", "--results", b.location).stdout.String(), "soak")
	assert.Equal(t, "1\n", stranger.expect(0, "logs", "soak", "--step", "first", "--results", b.location).stdout.String())
}

func (b *bucket) unsavedPass(t *testing.T) {
	u, proxy := b.client(t)
	u.setenv("LONGHAUL_STORE_PATIENCE=1s")
	failOnceBegun(u, proxy)
	record := u.verdict(18, "run", "--id", "unsaved", "--results", b.location, u.write("test.yaml", "steps: [command: echo measured | tee begun]"))
	assert.Equal(t, result.InfraError, record.Status)
	assert.Contains(t, record.Reason, "the test passed, and the result was not saved")
	assert.NotContains(t, b.read("unsaved/result.json"), `"exit_code": 0`)
	eventually(t, "the worker has ended", func() bool { return len(u.processes("--embedded-run")) == 0 })
	assert.Len(t, spools(u), 1)

	proxy.Intercept(nil)
	u.expect(0, "sweep", "--results", b.location)
	assert.Equal(t, "measured\n", b.read("unsaved/attempt-1/steps/command/log/000001.log"))
	assert.Contains(t, b.read("unsaved/result.json"), `"exit_code": 18`)
	assert.Empty(t, spools(u))
}

func (b *bucket) refusals(t *testing.T) {
	u, _ := b.client(t)
	file := u.write("test.yaml", "steps: [command: echo 1 > begun]")
	assert.Contains(t, u.expect(18, "run", file, "--results", "s3://no-such-bucket").stderr.String(), "the bucket no-such-bucket does not exist")
	u.setenv("AWS_ACCESS_KEY_ID=" + s3test.Reader)
	assert.Contains(t, u.verdict(18, "run", file, "--results", b.location).Reason, "AccessDenied")
	assert.Empty(t, u.read("begun"))
}

// smallDisk gives the user's commands a folder that holds 256 KiB.
func smallDisk(u *user, dir string) {
	require.NoError(u.t, os.MkdirAll(dir, 0o700))
	u.prefix = []string{"unshare", "--map-root-user", "--mount", "sh", "-c", `mount -t tmpfs -o size=256k small "$0" && exec "$@"`, dir}
	if os.Geteuid() == 0 {
		u.prefix[1] = "--mount"
	}
	need(u.t, func() (string, error) { return "", exec.Command(u.prefix[0], append(u.prefix[1:], "true")...).Run() })
}

func (b *bucket) fullDisk(t *testing.T) {
	const verbose = "steps: [command: seq 200000]"
	u, _ := b.client(t)
	smallDisk(u, filepath.Join(u.home, "spool"))
	record := u.verdict(12, "run", "--id", "full", "--results", b.location, u.write("test.yaml", verbose))
	assert.Contains(t, record.Reason, "no space left on device")
	assert.Contains(t, b.read("full/result.json"), `"exit_code": 12`)

	u = newUser(t)
	u.setenv("LONGHAUL_STORE_PATIENCE=1s")
	smallDisk(u, filepath.Join(u.dir, "out"))
	record = u.verdict(18, "run", "--results", "out", u.write("test.yaml", verbose))
	assert.Regexp(t, "the test passed, and the result was not saved: .* no space left on device", record.Reason)
}
