package e2e

import (
	"bytes"
	"encoding/json"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/longhaul-tests/longhaul/result"
)

const hookSecret = "T0K3N-of-the-hook"

// newHook gives the user a webhook in a variable, and what that receives.
func newHook(u *user, variable string, status int) *syncBuffer {
	received := &syncBuffer{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, _ = received.Write(append(body, '\n'))
		http.Error(w, r.URL.Path, status)
	}))
	u.t.Cleanup(server.Close)
	u.setenv(variable + "=" + server.URL + "/" + hookSecret)
	return received
}

func TestARunSavesItsReportsAndTellsItsWebhook(t *testing.T) {
	defer light(t)()
	u, s := newUser(t), newService(t, 4)
	taken, refused := newHook(u, "HOOK", http.StatusOK), newHook(u, "GONE", http.StatusGone)
	u.write("load.yaml", "steps: [{load: {url: %q, connections: 2, duration: 2s, max_unmeasured: 2s}}]\ngates: [load.availability > 0.99]", s.URL)
	u.write("pass.yaml", "steps: [{sleep: 1ms}]")
	passing := u.start("run", "pass.yaml", "--id", "fine", "--webhook-env", "GONE", "--webhook-format", "slack")
	record := u.verdict(result.ExitGateFailed, "run", "load.yaml", "--id", "slow", "--webhook-env", "HOOK")

	var event struct {
		Status, Reason string
		Links          struct{ Report string }
	}
	require.NoError(t, json.Unmarshal([]byte(taken.String()), &event), "exactly one message")
	assert.Equal(t, []string{"failed", record.Reason}, []string{event.Status, event.Reason})
	assert.True(t, strings.HasSuffix(event.Links.Report, filepath.Join(u.home, "results/slow/report.html")), event.Links.Report)

	for format, want := range map[string]string{"html": "Failed requests a second", "md": "× the failures allowed", "xml": `<failure message="load.availability`} {
		saved, err := os.ReadFile(filepath.Join(u.home, "results/slow/report."+format))
		require.NoError(t, err)
		assert.Contains(t, string(saved), want)
		assert.FileExists(t, filepath.Join(u.home, "results/slow/attempt-1/report."+format))
		u.expect(0, "report", "slow", "--output", "report."+format)
		assert.Equal(t, string(saved), u.read("report."+format))
	}
	assert.Equal(t, u.read("report.xml"), u.expect(0, "report", "slow", "--format", "junit").stdout.String())
	u.expect(result.ExitUsage, "report", "slow", "--format", "pdf")
	u.expect(result.ExitUsage, "report", "slow", "--attempt", "2")
	assert.NotContains(t, u.expect(result.ExitUsage, "run", "pass.yaml", "--webhook-env", "https://example.com/"+hookSecret).stderr.String(), hookSecret)

	assert.Contains(t, passing.exits(result.ExitPassed).stderr.String(), "Webhook: not delivered: the URL in $GONE answered 410 Gone")
	assert.Contains(t, refused.String(), "*PASSED*")

	// The home has the histories, the logs and the results.
	eventually(t, "the workers have ended", func() bool { return len(u.processes(" worker ")) == 0 })
	require.NoError(t, filepath.WalkDir(u.home, func(path string, _ fs.DirEntry, _ error) error {
		content, _ := os.ReadFile(path)
		assert.False(t, bytes.Contains(content, []byte(hookSecret)), path)
		return nil
	}))
}

// pipelineUser has a longhaul on its PATH whose first call ends in an infrastructure error: a secret is not set.
func pipelineUser(t *testing.T, example string, into any) (*user, *syncBuffer) {
	content, err := os.ReadFile("../examples/pipelines/" + example)
	require.NoError(t, err)
	require.NoError(t, yaml.Unmarshal(content, into))
	u := newUser(t)
	u.write("test.yaml", "params: {ray_version: ''}\nsteps: [{check: {url: %q, headers: {X-Token: {env: TOKEN}}}}]", newService(t, 0).URL)
	u.write("bin/longhaul", "#!/bin/sh\nif [ -e called ]; then export TOKEN=set; fi\ntouch called\nexec %s \"$@\"\n", binary)
	u.write("bin/buildkite-agent", "#!/bin/sh\ncat > summary.md\n")
	for _, program := range []string{"longhaul", "buildkite-agent"} {
		require.NoError(t, os.Chmod(filepath.Join(u.dir, "bin", program), 0o755))
	}
	u.setenv("PATH="+filepath.Join(u.dir, "bin")+":"+os.Getenv("PATH"), "SUITE=test.yaml", "RESULTS="+filepath.Join(u.home, "results"), "RAY_VERSION=2.54.0")
	return u, newHook(u, "SLACK_WEBHOOK_URL", http.StatusOK)
}

func assertRetriedAndReported(u *user, id, folder string, hook *syncBuffer) {
	assert.Equal(u.t, 2, u.stored(id).Attempt)
	assert.Regexp(u.t, `(?s)PASSED.*Earlier attempts.*infra_error`, u.read("summary.md"))
	assert.Contains(u.t, u.read(folder+"report.html"), "Earlier attempts")
	assert.Contains(u.t, u.read(folder+"junit.xml"), `failures="0" errors="0"`)
	assert.Regexp(u.t, `^.*"status":"infra_error".*\n.*"status":"passed".*\n$`, hook.String())
}

func TestTheScriptsOfTheGitHubActionsExample(t *testing.T) {
	defer light(t)()
	var workflow struct {
		Jobs map[string]struct {
			Steps []struct {
				Run  string
				With struct{ Path string }
			}
		}
	}
	u, hook := pipelineUser(t, "github-actions.yml", &workflow)
	u.setenv("RUN_ID=gh-1", "BUILD_URL=https://example.com/1", "PAUSE=0", "GITHUB_STEP_SUMMARY=summary.md", "RUNNER_TEMP=temp")
	u.write("temp/event.json", "{}")
	steps := workflow.Jobs["release"].Steps
	u.spawn("env", "RAY_VERSION=", "bash", "-e", "-c", steps[0].Run).exits(1)
	for _, step := range steps {
		u.spawn("bash", "-e", "-c", step.Run).exits(0)
	}
	assert.Equal(t, "${{ runner.temp }}/report.html\n${{ runner.temp }}/junit.xml\n", steps[len(steps)-1].With.Path, "only that folder is emptied for each job")
	assertRetriedAndReported(u, "gh-1", "temp/", hook)
}

func TestTheScriptsOfTheBuildkiteExample(t *testing.T) {
	defer light(t)()
	var pipeline struct{ Steps []struct{ Command string } }
	u, hook := pipelineUser(t, "buildkite.yml", &pipeline)
	u.write("test.yaml", "%s, {command: 'until [ -e release ]; do sleep 0.1; done'}]", strings.TrimSuffix(u.read("test.yaml"), "]"))
	u.setenv("BUILDKITE_BUILD_ID=1", "BUILDKITE_BUILD_URL=https://example.com/1")
	job := func(step int) *call {
		return u.spawn("bash", "-e", "-c", strings.ReplaceAll(pipeline.Steps[step].Command, "$$", "$"))
	}
	u.setenv("RAY_VERSION=")
	u.write("junit.xml", "an earlier build's")
	job(0).exits(1)
	job(1).exits(result.ExitUsage)
	assert.Empty(t, u.read("junit.xml"))
	require.NoError(t, os.Remove(filepath.Join(u.dir, "called")))

	u.setenv("RAY_VERSION=2.54.0")
	job(0).exits(result.ExitInfra)
	stopped := job(0)
	eventually(t, "the job follows the run", func() bool { return strings.Contains(stopped.stderr.String(), "Retrying the run") })
	stopped.signal(syscall.SIGTERM).exits(143)
	u.write("release", "")
	job(0).exits(0)
	job(1).exits(0)
	assertRetriedAndReported(u, "bk-1", "", hook)
}
