package e2e

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// logged gives the first entry with a message, and requires every line of the log to be JSON.
func logged(t *testing.T, log, message string) (found map[string]any) {
	for line := range strings.Lines(log[:strings.LastIndexByte(log, '\n')+1]) {
		var entry map[string]any
		require.NoError(t, json.Unmarshal([]byte(line), &entry), line)
		if found == nil && entry["msg"] == message {
			found = entry
		}
	}
	return found
}

func TestASharedWorkerKeepsToItsPolicy(t *testing.T) {
	defer light(t)()
	u := newUser(t)
	c := startServer(u)
	outside, allowed := t.TempDir(), t.TempDir()
	marker := filepath.Join(outside, "marker")
	worker := u.start("worker", "--listen=127.0.0.1:0", "--log-format=json", "--refuse-code", "--allow-namespace=tests", "--allow-store="+allowed)
	var ready map[string]any
	eventually(t, "the worker is ready", func() bool { ready = logged(t, worker.stderr.String(), "The worker is ready."); return ready != nil })
	get := func(path string) string {
		resp, err := http.Get("http://" + ready["listen"].(string) + path)
		require.NoError(t, err)
		defer func() { _ = resp.Body.Close() }()
		body, _ := io.ReadAll(resp.Body)
		return string(body)
	}
	assert.Equal(t, "ok\n", get("/readyz"))

	start := func(workflow string, input any) error {
		run, err := c.ExecuteWorkflow(t.Context(), client.StartWorkflowOptions{TaskQueue: "longhaul"}, workflow, input)
		require.NoError(t, err)
		return run.Get(t.Context(), nil)
	}
	refused := u.expect(10, "run", u.write("code.yaml", "cluster: local\nsteps: [command: touch %s]", marker))
	assert.Contains(t, refused.stdout.String()+refused.stderr.String(), "the worker refuses a local cluster; a command, in the step command")
	assert.ErrorContains(t, start(protocol.TestWorkflow, protocol.Request{Test: "a", Source: "steps: [sleep: 1ms]", Results: outside}), "refuses the store "+outside)
	assert.ErrorContains(t, start(protocol.TestWorkflow, protocol.Request{Test: "a", Source: "steps: [kill_pods: {duration: 1s, selector: a=b, namespace: prod}]"}), "refuses the namespace prod")
	u.write("harmless.yaml", "steps: [sleep: 1ms]")
	u.expect(10, "run", u.write("suite.yaml", "tests: [harmless.yaml, code.yaml]"))
	assert.NoDirExists(t, filepath.Join(u.home, "results"), "not even the suite's first test has begun")

	// An open run lends its workspace to steps that are started by themselves.
	u.expect(0, "run", "--id=open", "--detach", "--results="+allowed, u.write("open.yaml", "steps: [sleep: forever]"))
	var plan protocol.StoredPlan
	eventually(t, "the run has a plan", func() bool {
		content, _ := os.ReadFile(filepath.Join(allowed, "open", "attempt-1", "plan.json"))
		return json.Unmarshal(content, &plan) == nil
	})
	startStep := func(kind, id string, env step.Env, config any) error {
		encoded, err := json.Marshal(config)
		require.NoError(t, err)
		return start(protocol.StepWorkflowPrefix+kind, protocol.StepInput{ID: id, Env: env, Config: encoded, StartedAt: time.Now()})
	}
	touch, elsewhere := step.Command{Run: step.Shell("touch " + marker)}, plan.Env
	elsewhere.Results = outside
	url := step.URL(newService(t, 0).URL)
	assert.ErrorContains(t, startStep("command", "a", plan.Env, touch), "refuses a command")
	assert.ErrorContains(t, startStep("load", "a", plan.Env, step.Load{Tool: "locust", Locustfile: "a.py"}), "refuses a locustfile")
	assert.ErrorContains(t, startStep("load", "a", elsewhere, step.Load{Request: step.Request{URL: url}}), "refuses the store")
	assert.ErrorContains(t, startStep("check", "a", plan.Env, step.Request{URL: url, Headers: map[string]step.Header{"A": {Env: "HOME"}}}), "its variable HOME")
	assert.ErrorContains(t, startStep("kill_pods", "a", plan.Env, map[string]string{"every": "1m", "duration": "1s", "selector": "a=b"}), "a selector for all namespaces")

	metrics := get("/metrics")
	assert.Contains(t, metrics, "\nlonghaul_open_runs 1\n")
	assert.Regexp(t, `(?m)^longhaul_runs_ended_total\{.*status="error".*workflow_type="longhaul.Test".*\} 3$`, metrics)
	assert.Regexp(t, `(?m)^temporal_activity_execution_failed_total\{activity_type="longhaul.command.Run".*\} 1$`, metrics)
	log := worker.signal(syscall.SIGTERM).exits(0).stderr.String()
	assert.EqualValues(t, 10, logged(t, log, "The run has ended.")["exit_code"])
	assert.NotNil(t, logged(t, log, "The worker is stopping; its runs stay open."))

	// Even a worker with no policy writes a test's files only into the run's folder.
	worker = u.start("worker")
	escape, err := filepath.Rel(filepath.Join(plan.Env.Workspace, "steps"), marker)
	require.NoError(t, err)
	assert.ErrorContains(t, startStep("warm_up", escape, plan.Env, step.Request{URL: url}), "which is a path")
	assert.ErrorContains(t, startStep("command", "a", plan.Env, step.Command{Run: "touch marker", WorkingDir: step.Path(filepath.Dir(escape))}), "outside the run's folder")
	elsewhere = plan.Env
	elsewhere.Workspace = outside
	assert.ErrorContains(t, startStep("warm_up", "a", elsewhere, step.Request{URL: url}), "is not in this worker's")
	for _, name := range []string{marker, escape} {
		var files bytes.Buffer
		archive := zip.NewWriter(&files)
		_, err = archive.Create(name)
		require.NoError(t, err)
		require.NoError(t, archive.Close())
		assert.ErrorContains(t, start(protocol.TestWorkflow, protocol.Request{Test: "a", Source: "steps: [sleep: 1ms]", Shipment: protocol.Shipment{Files: files.Bytes()}}), "not a plain file inside")
	}
	left, err := os.ReadDir(outside)
	require.NoError(t, err)
	assert.Empty(t, left)

	// So it was the policy that kept this from running.
	require.NoError(t, startStep("command", "a", plan.Env, touch))
	assert.FileExists(t, marker)
	u.expect(0, "finish", "open")
	worker.signal(syscall.SIGTERM).exits(0)
}

func TestTheWorkersRayTokenGoesOnlyWhereItIsAllowed(t *testing.T) {
	defer light(t)()
	u := newUser(t)
	startServer(u)
	var got syncBuffer
	dashboard := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = r.Header.Write(&got)
		http.Error(w, "bad token: "+r.Header.Get("Authorization"), http.StatusForbidden)
	}))
	defer dashboard.Close()
	u.setenv("RAY_AUTH_TOKEN=PLANTED-token", "RAY_AUTH_TOKEN_PATH="+u.write("token", "PLANTED-file"), `RAY_JOB_HEADERS={"Cookie": "PLANTED-cookie"}`)
	test := u.write("test.yaml", "cluster: {attach: %q}\nsteps: [sleep: 1ms]", dashboard.URL)

	worker := u.start("worker", "--refuse-code")
	assert.Contains(t, u.verdict(result.ExitCluster, "run", test).Reason, "only if --allow-env names that")
	assert.NotContains(t, got.String(), "PLANTED")
	worker.signal(syscall.SIGTERM).exits(0)

	worker = u.start("worker", "--refuse-code", "--allow-env=RAY_AUTH_TOKEN")
	assert.Contains(t, u.verdict(result.ExitCluster, "run", test).Reason, "bad token: Bearer ***")
	assert.Contains(t, got.String(), "PLANTED-token")
	assert.NotContains(t, got.String(), "PLANTED-cookie")
	assert.NotContains(t, worker.signal(syscall.SIGTERM).exits(0).stderr.String(), "PLANTED")
}
