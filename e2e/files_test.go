package e2e

import (
	"crypto/rand"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/result"
)

// noise is a file that cannot be compressed.
func (u *user) noise(name string, megabytes int64) {
	f, err := os.Create(filepath.Join(u.dir, u.write(name, "")))
	require.NoError(u.t, err)
	_, err = io.CopyN(f, rand.Reader, megabytes<<20)
	require.NoError(u.t, err)
	require.NoError(u.t, f.Close())
}

func TestALargeFolderGoesThroughTheStore(t *testing.T) {
	defer light(t)()
	u := newUser(t)
	test := u.write("test.yaml", `
steps:
  - command:
      working_dir: code
      include: [kept.log]
      artifacts: [out, "*.bin"]
      run: 'mkdir out; ls -A > "out/a list.txt"; cat *.bin | wc -c > out/size; false'
`)
	u.write("code/.gitignore", "\ufeffsecret.*\r\n")
	u.write("code/secret.txt", "")
	u.write("code/kept.log", "")
	u.noise("code/data.bin", 80)
	run := u.expect(40, "run", test, "--id", "first", "--json")
	assert.Contains(t, run.stderr.String(), "under include: code/secret.txt\n")
	assert.Equal(t, "data.bin\nkept.log\nout\n", u.artifact("first", "command", "out/a list.txt"))
	assert.Equal(t, []result.Artifact{{Name: "out/a list.txt", Bytes: 22}, {Name: "out/size", Bytes: 9}}, run.record().Steps[0].Artifacts)
	assert.Contains(t, u.expect(0, "report", "first", "--format", "html").stdout.String(), `href="../first/attempt-1/steps/command/artifacts/out/a%20list.txt"`)
	request, err := os.Stat(filepath.Join(u.home, "results/first/attempt-1/request.json"))
	require.NoError(t, err)
	assert.Less(t, request.Size(), int64(1000))
	t.Logf("the starter's peak was %d MB", run.cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss>>10)

	parts, _ := filepath.Glob(filepath.Join(u.home, "results/~files/*/0*"))
	require.Len(t, parts, 21)
	before, _ := os.Stat(filepath.Dir(parts[0]))
	suite := u.verdict(41, "run", u.write("suite.yaml", "tests: [test.yaml]"), "--id", "second")
	assert.Equal(t, "83886080\n", u.artifact(suite.Runs[0].ID, "command", "out/size"))
	after, _ := os.Stat(filepath.Dir(parts[0]))
	assert.Equal(t, before.ModTime(), after.ModTime(), "nothing was uploaded")

	require.NoError(t, os.Remove(parts[0]))
	assert.Contains(t, u.verdict(10, "retry", "first").Reason, "they are not in the worker's store")
}

// shipsALargeApp runs on the cluster that the flags choose.
func (u *user) shipsALargeApp(cluster string, flags ...string) {
	u.noise("code/data.bin", 3)
	u.write("code/serve.yaml", "applications: [{name: large, route_prefix: /large, import_path: 'large:app'}]")
	u.write("code/large.py", "import os\nfrom ray import serve\napp = serve.deployment(ray_actor_options={'num_cpus': 0})(lambda _: os.path.getsize('data.bin')).options(name='size').bind()\n")
	record := u.verdict(43, append([]string{"run", "--id", "large", u.write("test.yaml", `
cluster: %s
steps:
  - serve: {config: code/serve.yaml}
  - check: {url: /large, body: "3145728"}
  - job: {working_dir: code, prepare: true, artifacts: "*.bin", run: "cp data.bin copy.bin; false"}
`, cluster)}, flags...)...)
	assert.Equal(u.t, []result.Artifact{{Name: "copy.bin", Bytes: 3 << 20}}, stepOf(record, "job").Artifacts)
	assert.True(u.t, u.read("code/data.bin") == u.artifact("large", "job", "copy.bin"))
}

func TestALargeAppAndAPackageOnALocalCluster(t *testing.T) {
	defer heavy(t)()
	u := newRayUser(t)
	u.shipsALargeApp("{local: {cpus: 1, packages: [tqdm]}}")
	found, _ := filepath.Glob(filepath.Join(cache, "packages-*/lib/python3.11/site-packages/tqdm"))
	require.Len(t, found, 1)
	logs := u.expect(0, "logs", "large", "--cluster").stdout.String()
	assert.True(t, strings.Contains(logs, filepath.Dir(found[0])), "Ray runs from there")
	assert.False(t, strings.Contains(logs, "longhaul-event artifact"), "an artifact is stored only where it is masked")
}

func TestALargeAppOnKubeRay(t *testing.T) {
	defer heavy(t)()
	newKubeUser(t).shipsALargeApp("{kuberay: {workers: 0, image: " + *rayImage + "}}")
}

func (h *hosted) largeApp(t *testing.T) {
	g := h.newGuest(t)
	g.shipsALargeApp("local", "--ray-address", g.url)
}
