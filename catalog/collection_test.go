package catalog_test

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/catalog"
	"github.com/longhaul-tests/longhaul/internal/metrics/gate"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/workflows"
)

const releaseTests = `
- name: DEFAULTS
  team: core
  working_dir: work
  frequency: nightly
  cluster: {byod: {}, cluster_compute: compute.yaml}
  run: {timeout: 60, script: python test.py}
- name: long_running_many_tasks
  frequency: weekly
  alert: long_running_tests
  smoke_test: {frequency: nightly, run: {timeout: 5}}
  variations: [{__suffix__: aws}, {__suffix__: gce, stable: false}]
- name: "read_{{ fast }}_{{size}}"
  team: data
  matrix:
    setup: {fast: [true], size: [1, 2]}
    adjustments: [with: {fast: false, size: 3}]
- name: chaos
  group: faults
  repeated_run: 2
  run: {prepare: python setup_chaos.py}
- name: missing
  frequency: manual
  run: {script: python none.py}
`

func loadCollection(t *testing.T, source, size string, choice protocol.SuiteRequest) (*protocol.SuitePlan, error) {
	dir := t.TempDir()
	require.NoError(t, os.Mkdir(filepath.Join(dir, "work"), 0o755))
	for name, text := range map[string]string{"tests.yaml": source, "work/test.py": "", "work/compute.yaml": "head_node: {instance_type: m5.4xlarge}"} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	kinds, err := workflows.Kinds()
	require.NoError(t, err)
	req, _, err := catalog.Load(protocol.Request{Test: filepath.Join(dir, "tests.yaml"), Size: size, Suite: &choice}, kinds)
	return req.Suite.Plan, err
}

func TestReleaseTestsAreChosenAsInRay(t *testing.T) {
	const reads, soak = "read_True_1 read_True_2 read_False_3", "long_running_many_tasks"
	for want, choice := range map[string]protocol.SuiteRequest{
		soak + ".aws " + reads + " chaos.0 chaos.1 missing!": {},
		soak + ".aws/smoke " + reads + " chaos.0 chaos.1":    {Frequency: "nightly"},
		soak + ".aws " + soak + ".gce":                       {Frequency: "weekly", Unstable: true},
		soak + ".aws":                                        {Only: []string{soak}},
		soak + ".gce":                                        {Only: []string{soak + ".gce"}},
		reads:                                                {Teams: []string{"data"}},
		"chaos.0 chaos.1":                                    {Groups: []string{"faults"}},
	} {
		plan, err := loadCollection(t, releaseTests, "", choice)
		require.NoError(t, err, want)
		var names []string
		for _, m := range plan.Members {
			names = append(names, strings.TrimSuffix(m.Name+"/"+m.Request.Size, "/")+map[bool]string{true: "!"}[m.Unrunnable != ""])
		}
		assert.Equal(t, want, strings.Join(names, " "))
	}
}

func TestAlertsAndChaosBecomeGates(t *testing.T) {
	plan, err := loadCollection(t, releaseTests, "smoke", protocol.SuiteRequest{Only: []string{"long*", "chaos"}})
	require.NoError(t, err)
	soak, chaos := plan.RequestOf(plan.Members[0]).Source, plan.RequestOf(plan.Members[1]).Source
	for _, want := range []string{"script.last_update_diff <= 300", "timeout: 5s", "cpus: 16", "python test.py --smoke-test"} {
		assert.Contains(t, soak, want)
	}
	assert.NotContains(t, soak, "dead_nodes")
	assert.Contains(t, chaos, "cluster.dead_nodes >= 0")
}

func TestALongRunningTestWithNoLimitMustReportSomething(t *testing.T) {
	source := strings.Replace(releaseTests, "long_running_many_tasks", "long_running_many_jobs", 1)
	plan, err := loadCollection(t, source, "", protocol.SuiteRequest{Only: []string{"long*"}})
	require.NoError(t, err)
	kinds, err := workflows.Kinds()
	require.NoError(t, err)
	test, err := catalog.Resolve(plan.RequestOf(plan.Members[0]), kinds)
	require.NoError(t, err)
	for key, passes := range map[string]bool{"last_update": true, "time_taken": true, "": false} {
		gates, err := gate.Judge(protocol.JudgeInput{Gates: test.Gates, Steps: []result.Step{{ID: "script", Metrics: map[string]any{key: 5.0}}}})
		require.NoError(t, err)
		assert.Equal(t, passes, gates[0].Passed, "%s: %+v", key, gates[0])
	}
}

func TestRunnableExcusesNoMissingFile(t *testing.T) {
	const cloud = "- {name: launcher, run: {script: ray up cluster.yaml}}"
	plan, err := loadCollection(t, releaseTests+cloud, "", protocol.SuiteRequest{Only: []string{"missing", "launcher"}, Runnable: true})
	require.NoError(t, err)
	assert.Equal(t, []any{false, "its script work/none.py is missing", true, "it needs a cloud of its own"},
		[]any{plan.Members[0].Unstable, plan.Members[0].Unrunnable, plan.Members[1].Unstable, plan.Members[1].Unrunnable})
}

func TestAMistakeInACollectionHasItsLine(t *testing.T) {
	for _, c := range [][3]string{
		{"  repeated_run: 2", "  repeated_runs: 2", "tests.yaml:20: unknown field repeated_runs"},
		{"frequency: weekly", "frequency: weakly", "tests.yaml:9: "},
		{"  team: data", "\tteam: data", "tests.yaml:14: not valid YAML"},
		{"{__suffix__: aws}", "{}", "tests.yaml:12: a variation needs a __suffix__"},
		{"fast: false, size: 3", "size: 3", "tests.yaml:17: an adjustment's `with` must name exactly"},
	} {
		_, err := loadCollection(t, strings.Replace(releaseTests, c[0], c[1], 1), "", protocol.SuiteRequest{})
		assert.ErrorContains(t, err, c[2])
	}
	_, err := loadCollection(t, releaseTests, "", protocol.SuiteRequest{Teams: []string{"date"}})
	assert.ErrorContains(t, err, "has no test with the team date")
}

var rayRelease = flag.String("ray-release", "", "the `folder` release/ of Ray as of April 2025")

func TestRaysOwnCollectionsLoad(t *testing.T) {
	if *rayRelease == "" {
		t.Skip("needs -ray-release")
	}
	kinds, err := workflows.Kinds()
	require.NoError(t, err)
	for file, want := range map[string]string{"release_tests.yaml": "247 of the file's 247", "release_data_tests.yaml": "46 of the file's 46"} {
		file = filepath.Join(*rayRelease, file)
		_, plan, err := catalog.Load(protocol.Request{Test: file, Suite: &protocol.SuiteRequest{Unstable: true}}, kinds)
		require.NoError(t, err)
		assert.Contains(t, plan.Description, want)
	}
}
