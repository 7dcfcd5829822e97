package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/result"
)

func TestBisectFindsAStepThroughNoiseABrokenBuildAndAKill(t *testing.T) {
	defer light(t)()
	u := newUser(t)
	// From build 41 on, the speed is 20% lower. Each run is off by up to 3%, and two builds wait.
	file := u.write("test.yaml", `
params: {build: 0}
steps:
  - command: |
      echo ${{ build }} >> runs
      case ${{ build }} in
        31) sleep 1000 ;;
        47) until [ -e release ]; do sleep 0.1; done ;;
      esac
      speed=$(( (${{ build }} < 41 ? 100 : 80) * (97 + $(wc -l < runs) * 3 %% 7) ))
      printf '{"perf_metrics": [{"perf_metric_name": "speed", "perf_metric_type": "THROUGHPUT", "perf_metric_value": %%d}]}' $speed > "$TEST_OUTPUT_JSON"
`)
	var builds []string
	for build := range 64 {
		builds = append(builds, strconv.Itoa(build))
	}
	args := []string{"bisect", file, "--param", "build", "--values", strings.Join(builds, ","), "--metric", "speed", "--retries", "1", "--json"}
	runsOf := func(build string) int {
		return strings.Count("\n"+strings.ReplaceAll(u.read("runs"), "\n", "\n\n"), "\n"+build+"\n")
	}

	bisect := u.start(append(args, "--id", "first")...)
	for attempt := 1; attempt <= 2; attempt++ {
		eventually(t, "the broken build runs", func() bool { return runsOf("31") == attempt })
		u.signal("processes/command.command", syscall.SIGKILL)
	}
	eventually(t, "a later build runs", func() bool { return runsOf("47") == 1 })
	u.signal("--embedded-run", syscall.SIGKILL)
	u.write("release", "")

	record := bisect.exits(0).record()
	require.Equal(t, []string{"41"}, record.Bisection.Suspects, record.Bisection.Answer)
	assert.Equal(t, record, u.stored("first"))
	assert.Equal(t, len(record.Runs)+1, strings.Count(u.read("runs"), "\n"), "only the broken build ran again")
	broken := record.Runs[slices.IndexFunc(record.Runs, func(m result.Member) bool { return m.Name == "build=31" })]
	assert.Equal(t, result.InfraError, broken.Status)
	assert.Equal(t, 2, broken.Attempt)
	assert.Contains(t, u.expect(0, "status", "first").stdout.String(), "build=41 is the first bad value, after 40")
	t.Log(len(record.Runs), "runs:", record.Bisection.Answer)

	again := u.expect(0, append(args, "--id", "second")...).record()
	assert.Equal(t, record.Bisection.Answer, again.Bisection.Answer)
	assert.Empty(t, again.Runs, "the stored runs answer it")
}

func TestTheGateAndABisectOfItsVerdict(t *testing.T) {
	defer light(t)()
	u := newUser(t)
	file := u.write("test.yaml", `
params: {ms: 10}
under_test: [ms]
steps:
  - command: |
      echo '{"perf_metrics": [{"perf_metric_name": "wait", "perf_metric_type": "LATENCY", "perf_metric_value": ${{ ms }}}]}' > "$TEST_OUTPUT_JSON"
no_regression: {last: 10}
`)
	u.setenv("CI=true")
	for _, name := range []string{file, u.write("suite.yaml", "tests: [test.yaml]")} {
		assert.Contains(t, u.expect(result.ExitUsage, "run", name).stderr.String(), "no_regression would never compare: CI is set")
	}
	first := u.expect(0, "run", file, "--id", "first", "--results", filepath.Join(u.home, "results"))
	assert.Regexp(t, `PASSED first .*: not compared`, first.stdout.String())
	slower := u.verdict(41, "run", file, "--set", "ms=20")
	assert.Equal(t, "wait regressed by 100.0%", slower.Reason)
	assert.Equal(t, []string{"first"}, slower.Comparison.BaselineRuns)

	bisect := []string{"bisect", file, "--param", "ms", "--values", "10,11,12,20", "--confirm", "1", "--id", "bisect"}
	found := u.verdict(0, bisect...)
	assert.Equal(t, "12", found.Bisection.FirstBad, "the run of 11 passed, and did not become a baseline")
	assert.Len(t, found.Runs, 2, "both ends were in the store")
	assertNothingRunsAgain(u, bisect...)
}

// assertNothingRunsAgain repeats a command with an --id that has passed.
func assertNothingRunsAgain(u *user, args ...string) {
	assert.Regexp(u.t, `Nothing ran: .* its verdict is from \d{4}-`, u.expect(0, args...).stderr.String())
	assert.Contains(u.t, u.expect(result.ExitUsage, append(args, "--results", "other")...).stderr.String(), "with its results in "+u.home)
}

func TestAGateThatWouldNeverCompareAndAnIdThatHasEnded(t *testing.T) {
	defer light(t)()
	u := newUser(t)
	file := u.write("test.yaml", `
params: {build: 0}
steps:
  - command: |
      echo ${{ build }} >> runs
      echo '{"perf_metrics": [{"perf_metric_name": "wait", "perf_metric_type": "LATENCY", "perf_metric_value": 1}]}' > "$TEST_OUTPUT_JSON"
no_regression: true
`)
	commands := [][]string{
		{"run", file, "--set", "build=1", "--id", "test"},
		{"run", u.write("suite.yaml", "tests: [test.yaml]"), "--set", "build=2", "--id", "suite"},
	}
	for _, args := range commands {
		first := u.expect(0, args...)
		assert.Regexp(t, `PASSED .*: not compared`, first.stdout.String())
		assert.NotContains(t, first.stderr.String(), "Nothing ran")
	}
	assert.Contains(t, u.verdict(result.ExitInvalidInput, "run", file, "--set", "build=3").Reason, "all differ in build")

	for _, args := range commands {
		assertNothingRunsAgain(u, args...)
	}
	require.NoError(t, os.Symlink(filepath.Join(u.home, "results"), filepath.Join(u.dir, "same")))
	u.expect(0, append(commands[0], "--results", "same")...)
	assert.Equal(t, "1\n2\n", u.read("runs"))
}

func TestASlowerServiceIsFlagged(t *testing.T) {
	defer light(t)()
	u := newUser(t)
	file := u.write("test.yaml", `
params: {url: ""}
under_test: [url]
steps:
  - load: {url: "${{ url }}", connections: 2, duration: 4s, max_unmeasured: 1m}
gates: [load.outage_s < 60]
`)
	for id, delay := range map[string]time.Duration{"fast": 0, "slow": 250 * time.Millisecond} {
		url, _ := serveAs(t, every(1, func(http.ResponseWriter, *http.Request) { time.Sleep(delay) }))
		u.expect(0, "run", file, "--id", id, "--set", "url="+url)
	}
	assert.Regexp(t, `load_latency_p50_ms .* regressed`, u.expect(41, "compare", "slow", "--baseline", "fast").stdout.String())
	assert.Regexp(t, `load_latency_p50_ms .* improved`, u.expect(0, "compare", "fast", "--baseline", "slow").stdout.String())
}
