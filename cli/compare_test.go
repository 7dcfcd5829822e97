package cli

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/result"
)

// inFolderOfSpeeds writes result files as Ray's tests do, in a new working directory.
func inFolderOfSpeeds(t *testing.T, speeds map[string]float64) {
	t.Chdir(t.TempDir())
	t.Setenv("LONGHAUL_HOME", t.TempDir())
	for name, speed := range speeds {
		require.NoError(t, os.MkdirAll(filepath.Dir(name), 0o700))
		text := fmt.Sprintf(`{"perf_metrics": [{"perf_metric_name": "speed", "perf_metric_type": "THROUGHPUT", "perf_metric_value": %v}]}`, speed)
		require.NoError(t, os.WriteFile(name, []byte(text), 0o600))
	}
}

func compared(t *testing.T, code int, args ...string) (c result.Comparison, verdicts map[string]result.Change) {
	t.Helper()
	out, _ := invoke(t, code, "", append([]string{"compare", "--json"}, args...)...)
	require.NoError(t, json.Unmarshal([]byte(out), &c))
	verdicts = map[string]result.Change{}
	for _, m := range c.Metrics {
		verdicts[m.Name] = m.Verdict
	}
	return c, verdicts
}

func TestCompareTwoFiles(t *testing.T) {
	inFolderOfSpeeds(t, map[string]float64{"old.json": 100, "new.json": 80})
	out, _ := invoke(t, 41, "", "compare", "new.json", "--baseline", "old.json")
	assert.Equal(t, `METRIC  BASELINE  VALUE  CHANGE  NOISE  ALLOWED  VERDICT
speed   100       80     -20.0%  -      >= 85    regressed

Baseline: old.json
Note:     with fewer than 5 baseline runs the noise is unknown, so a fixed threshold of 15% decides

FAILED: 1 regressed
`, out)
	c, _ := compared(t, 0, "new.json", "--baseline", "old.json", "--baseline", "./old.json", "--threshold", "1%", "--threshold", "sp*=0.25")
	assert.InDelta(t, -0.2, *c.Metrics[0].Change, 1e-9)
	assert.Equal(t, 1, c.Metrics[0].Runs, "a file that is named twice counts once")
	compared(t, 0, "new.json", "--baseline", "new.json")
	assert.NoDirExists(t, filepath.Join(os.Getenv("LONGHAUL_HOME"), "embedded"))

	for _, args := range [][]string{{}, {"--last", "0"}, {"--last", "3"}, {"--baseline", "old.json", "--last", "3"}, {"--baseline", "no-such-run"}, {"--baseline", "old.json", "--threshold", "15"}} {
		invoke(t, 10, "", append([]string{"compare", "new.json"}, args...)...)
	}
	invoke(t, 11, "", "compare", "new.json", "--baseline", "odl.json")
}

func TestCompareFolders(t *testing.T) {
	inFolderOfSpeeds(t, map[string]float64{
		"logs/2.9/bench/actors.json": 100, "logs/2.9/nodes.json": 5, "logs/2.10/bench/actors.json": 101, "logs/2.10/nodes.json": 3, "logs/2.11/actors.json": 99,
		"logs/.cache/actors.json": 1, "week/monday.json": 100, "week/tuesday.json": 100, "week/friday.json": 50,
	})
	require.NoError(t, os.WriteFile("logs/2.9/metadata.json", []byte(`{"release_version": "2.9"}`), 0o600))

	_, verdicts := compared(t, 41, "logs/2.10", "--baseline", "logs/2.9")
	assert.Equal(t, map[string]result.Change{"bench/actors/speed": "unchanged", "nodes/speed": "regressed"}, verdicts)
	_, verdicts = compared(t, 41, "logs/2.11", "--baseline", "logs/2.9")
	assert.Equal(t, map[string]result.Change{"actors/speed": "unchanged", "nodes/speed": "missing"}, verdicts)
	compared(t, 0, "logs/2.11", "--baseline", "logs/2.9", "--ignore", "nodes/*")

	c, _ := compared(t, 0, "logs/2.11/actors.json", "--baseline", "logs")
	assert.Equal(t, []string{"logs/2.9/bench/actors.json", "logs/2.10/bench/actors.json"}, c.BaselineRuns)
	c, _ = compared(t, 41, "week/friday.json", "--baseline", "week")
	assert.Equal(t, []string{"week/monday.json", "week/tuesday.json"}, c.BaselineRuns)

	invoke(t, 10, "", "compare", "logs/2.10", "--baseline", "week")
	require.NoError(t, os.WriteFile("logs/2.9/nodes.json", []byte(`{"perf_metrics": [`), 0o600))
	_, errs := invoke(t, 11, "", "compare", "logs/2.10", "--baseline", "logs/2.9")
	assert.Contains(t, errs, "logs/2.9/nodes.json:1: not valid JSON")
}

func TestCompareAndHistoryOfStoredRuns(t *testing.T) {
	inFolderOfSpeeds(t, nil)
	results := filepath.Join(os.Getenv("LONGHAUL_HOME"), "results")
	s, err := store.Open(results)
	require.NoError(t, err)
	for i, speed := range []float64{100, 101, 99, 100, 100, 90} {
		require.NoError(t, store.SaveRecord(t.Context(), s, result.Record{
			Schema: 1, ID: fmt.Sprint("n", i), Test: "soak", Attempt: 1, Status: result.Passed, ExitCode: new(0),
			StartedAt: time.Date(2026, 1, 1+i, 0, 0, 0, 0, time.Local), UnderTest: []string{"version"}, Params: map[string]any{"version": fmt.Sprint("2.", i)},
			PerfMetrics: []result.PerfMetric{{Name: "speed", Type: result.Throughput, Value: speed}},
		}))
	}
	for _, args := range [][]string{{"n5", "--last", "10"}, {"n5", "--baseline", results}, {results + "/n5", "--last", "5"}, {results + "/n5/result.json", "--baseline", results}} {
		c, _ := compared(t, 41, args...)
		assert.Equal(t, 5, c.Metrics[0].Runs, args)
	}
	compared(t, 0, "n5", "--baseline", "n0")
	compared(t, 0, "n5", "--last", "10", "--min-effect", "speed=12%")
	compared(t, 0, "n5", "--last", "10", "--accept", "n5")

	out, _ := invoke(t, 0, "", "history", "soak", "--limit", "2")
	assert.Equal(t, `soak: the runs like n5

speed (higher is better): regressed; [95, 105] by the noise of 5 runs
RELEASE  RUN  STARTED           STATUS  VALUE
2.4      n4   2026-01-05 00:00  passed  100    ··········[·········●·········]
2.5      n5   2026-01-06 00:00  passed  90     ●·········[···················]
`, out)
	out, _ = invoke(t, 0, "", "history", "soak", "--set", "version=2.1")
	assert.Contains(t, out, "the runs like n1")
	invoke(t, 10, "", "history", "soak", "--size", "smoke")
	invoke(t, 10, "", "history", "soak", "--metric", "sped")
}

func TestABisectIsCheckedBeforeItStarts(t *testing.T) {
	inFolderOfSpeeds(t, nil)
	require.NoError(t, os.WriteFile("t.yaml", []byte("params: {wait: 1s}\nsteps:\n  - sleep: ${{ wait }}\n"), 0o600))
	for want, args := range map[string][]string{
		"at least two values": {"--param", "wait", "--values", "1s,"},
		"given twice":         {"--param", "wait", "--values", "1s,2s,1s"},
		"did you mean wait?":  {"--param", "wiat", "--values", "1s,2s"},
		"cannot also be set":  {"--param", "wait", "--values", "1s,2s", "--set", "wait=1s"},
		"runs forever":        {"--param", "wait", "--values", "1s,forever"},
	} {
		_, errs := invoke(t, 10, "", append([]string{"bisect", "t.yaml"}, args...)...)
		assert.Contains(t, errs, want)
	}
	_, garbled := invoke(t, 11, "1s\r\ncaf\xe9\r\n", "bisect", "t.yaml", "--param", "wait", "--values-file", "-")
	assert.Contains(t, garbled, "-:2: this is not UTF-8")
	_, errs := invoke(t, 11, "# builds\r\n1s\r\n\r\nsoon\r\n3s", "bisect", "t.yaml", "--param", "wait", "--values-file", "-")
	assert.Regexp(t, `^t.yaml:3: .*\(with wait=soon\)`, errs)
}

func TestFoldersOfSeveralTestsAreCountedAsRuns(t *testing.T) {
	speeds, args := map[string]float64{}, []string{"compare", "0"}
	for run := range 6 {
		for _, test := range []string{"a", "b", "c"} {
			speeds[fmt.Sprintf("%d/%s.json", run, test)] = 100
		}
		if run > 0 {
			args = append(args, "--baseline", fmt.Sprint(run))
		}
	}
	inFolderOfSpeeds(t, speeds)
	out, _ := invoke(t, 0, "", args...)
	assert.Contains(t, out, "Baseline: up to 5 runs for each metric, in 15 results from ")
}
