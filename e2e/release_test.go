package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/result"
)

// forEachRelease runs a test on the archive of that name from each release. testdata/record.sh
// wrote them with the release's own binary, and has the tests that they ran.
func forEachRelease(t *testing.T, name string, test func(t *testing.T, release, archive string)) {
	archives, err := filepath.Glob(filepath.Join("testdata", "*", name))
	require.NoError(t, err)
	require.NotEmpty(t, archives)
	for _, archive := range archives {
		release := filepath.Base(filepath.Dir(archive))
		archive, err := filepath.Abs(archive)
		require.NoError(t, err)
		t.Run(release, func(t *testing.T) { test(t, release, archive) })
	}
}

func TestTheStoreOfAReleaseOpens(t *testing.T) {
	defer light(t)()
	forEachRelease(t, "store.tar.gz", func(t *testing.T, _, archive string) {
		u := newUser(t)
		u.spawn("tar", "-xzof", archive).exits(0)
		in := func(args ...string) []string { return append(args, "--results", "store") }
		printed := func(code int, args ...string) string { return u.expect(code, in(args...)...).stdout.String() }

		statuses := listedStatuses(t, printed(0, "list", "--json"))
		require.Equal(t, map[string]result.Status{
			"fast": result.Passed, "slow": result.Failed, "load": result.Passed, "failed": result.Failed,
			"suite": result.Failed, "suite.passes": result.Passed, "suite.flaky": result.Failed,
			"bisect": result.Passed, "bisect.1": result.Passed, "bisect.2": result.Failed,
		}, statuses)
		for id := range statuses {
			assertNothingIsLost(t, id, u.read("store/"+id+"/result.json"), printed(0, "status", id, "--json"))
		}
		firstAttempt := u.read("store/failed/attempt-1/result.json")
		assertNothingIsLost(t, "attempt 1", firstAttempt, printed(0, "report", "failed", "--attempt", "1", "--json"))

		assert.Contains(t, printed(0, "status", "failed"), "the command exited with 1: attempt 2")
		assert.Contains(t, printed(0, "report", "slow"), "-50.0%")
		assert.Contains(t, printed(0, "report", "bisect"), "code=1")
		assert.Contains(t, printed(0, "report", "suite", "--format", "junit"), "the command exited with 1")
		assert.Regexp(t, `\d+ good/s\np50 [\d.]+`, printed(0, "report", "load", "--format", "html"), "the plots come from the series")

		assert.Equal(t, "measured 100\n", printed(0, "logs", "failed", "--step", "measure"), "of the attempt that measured it")
		assert.Equal(t, "attempt 2\n", printed(0, "logs", "failed", "--step", "flaky"))
		assert.Equal(t, "attempt 1\n", printed(0, "logs", "failed", "--step", "flaky", "--attempt", "1"))

		assert.Regexp(t, `speed +100 +50 .*regressed`, printed(41, "compare", "slow", "--last", "5"))
		assert.Regexp(t, `speed +50 +100 .*improved`, printed(0, "compare", "fast", "--baseline", "slow"))
		assert.Regexp(t, `(?s)fast .*passed +100.*slow .*failed +50`, printed(0, "history", "speed"))

		// The script that passes at last is among the stored files of the first attempt.
		retried := u.verdict(0, in("retry", "failed")...)
		assert.Equal(t, 3, retried.Attempt)
		assert.Len(t, retried.Attempts, 2)
		assert.Equal(t, 1, stepOf(retried, "measure").Attempt)
		assert.Equal(t, 100.0, metric(t, retried, "measure", "speed"))
		assert.Equal(t, "attempt 3\n", printed(0, "logs", "failed", "--step", "flaky"))
		assert.Equal(t, firstAttempt, u.read("store/failed/attempt-1/result.json"))

		attempts := map[string]int{}
		for _, member := range u.verdict(0, in("retry", "suite")...).Runs {
			attempts[member.ID] = member.Attempt
		}
		assert.Equal(t, map[string]int{"suite.passes": 1, "suite.flaky": 2}, attempts)
	})
}

// The run `open` was in a `sleep: forever` when its worker was killed. The run `ended` has
// been past Temporal's retention since a month after that, so it may be in the store alone.
func TestTheHomeOfAReleaseOpens(t *testing.T) {
	defer light(t)()
	forEachRelease(t, "home.tar.gz", func(t *testing.T, release, archive string) {
		root := takeRecordedFolder(t, release)
		u := newUser(t)
		u.dir, u.home = filepath.Join(root, "tests"), filepath.Join(root, "home")
		u.setenv("LONGHAUL_HOME=" + u.home)
		u.spawn("tar", "-xzof", archive, "-C", root).exits(0)
		// The worker comes back with the PATH that it was recorded with. Its own binary
		// went with the cache, so today's takes its place.
		require.NoError(t, os.Symlink(need(t, temporalCLI), filepath.Join(root, "bin", "temporal")))
		ended, before := u.read("../home/results/ended/result.json"), u.stored("open")

		assert.Equal(t, map[string]result.Status{"open": result.Running, "ended": result.Failed},
			listedStatuses(t, u.expect(0, "list", "--json").stdout.String()))
		assert.Contains(t, u.expect(0, "status", "open").stdout.String(), "step 2 of 3: sleep")
		assert.Equal(t, "measured 100\n", u.expect(0, "logs", "open", "--step", "measure").stdout.String())

		record := u.verdict(0, "finish", "open")
		assert.Equal(t, 1, record.Attempt)
		assert.Equal(t, stepOf(before, "measure"), stepOf(record, "measure"))
		assert.Equal(t, []result.Gate{{Expr: "measure.speed == 100", Passed: true, Values: map[string]any{"measure.speed": 100.0}}}, record.Gates)
		assert.Empty(t, record.CleanupError)
		assert.Equal(t, record, u.stored("open"))
		assert.Equal(t, "carried on\n", u.expect(0, "logs", "open", "--step", "after").stdout.String())

		assertNothingIsLost(t, "ended", ended, u.expect(0, "status", "ended", "--json").stdout.String())
		assert.Equal(t, 2, u.verdict(0, "retry", "ended").Attempt)
	})
}

// takeRecordedFolder makes the folder in which a release was recorded, since the signed history
// of an open run has the paths of its home. A lock keeps other checkouts' tests out meanwhile.
func takeRecordedFolder(t *testing.T, release string) string {
	root := "/tmp/longhaul-" + release
	lock, err := disk.Lock(t.Context(), root+".lock")
	require.NoError(t, err)
	t.Cleanup(func() {
		assert.NoError(t, os.RemoveAll(root))
		assert.NoError(t, lock.Close())
	})
	require.NoError(t, os.RemoveAll(root))
	for _, dir := range []string{"", "bin", "tests", "user"} {
		require.NoError(t, os.Mkdir(filepath.Join(root, dir), 0o700))
	}
	return root
}

func listedStatuses(t *testing.T, listed string) map[string]result.Status {
	var records []result.Record
	require.NoError(t, json.Unmarshal([]byte(listed), &records))
	statuses := map[string]result.Status{}
	for _, record := range records {
		statuses[record.ID] = record.Status
	}
	return statuses
}

// assertNothingIsLost compares JSON and not records, which would drop a renamed field on
// both sides. Fields may have been added.
func assertNothingIsLost(t *testing.T, what, stored, printed string) {
	t.Helper()
	want, got := leavesOf(t, stored), leavesOf(t, printed)
	delete(want, ".schema")
	require.NotEmpty(t, want, what)
	for path, value := range want {
		assert.Equal(t, value, got[path], "%s of %s", path, what)
	}
}

// leavesOf gives the plain values in a JSON text, by their paths.
func leavesOf(t *testing.T, text string) map[string]any {
	var whole any
	require.NoError(t, json.Unmarshal([]byte(text), &whole))
	leaves := map[string]any{}
	var walk func(path string, value any)
	walk = func(path string, value any) {
		switch value := value.(type) {
		case map[string]any:
			for key, member := range value {
				walk(path+"."+key, member)
			}
		case []any:
			for i, item := range value {
				walk(fmt.Sprintf("%s[%d]", path, i), item)
			}
		default:
			leaves[path] = value
		}
	}
	walk("", whole)
	return leaves
}
