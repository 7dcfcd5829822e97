package e2e

import (
	"encoding/json"
	"encoding/xml"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"

	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/starter"
)

func statusesOf(record result.Record) map[string]result.Status {
	statuses := map[string]result.Status{}
	for _, m := range record.Runs {
		statuses[m.Name] = m.Status
	}
	return statuses
}

func TestASuiteGivesOneVerdictAndRetriesWhatDidNotPass(t *testing.T) {
	defer light(t)()
	u := newUser(t)
	u.write("tests/needs.yaml", "params: {file: suite.yaml, mark: a}\nsteps:\n  - command: echo ${{ mark }} >> ../ran; test -e ../${{ file }}\n")
	u.write("suite.yaml", `
max_parallel: 2
tests:
  - {name: good, test: tests/needs.yaml, params: {mark: good}}
  - {name: bad, test: tests/needs.yaml, params: {mark: bad, file: fixed}}
  - {name: shaky, test: tests/needs.yaml, params: {mark: shaky, file: never}, stable: false}
`)
	out := u.expect(result.ExitGateFailed, "run", "suite.yaml", "--id", "gate", "--label", "branch=main").stdout.String()
	assert.Regexp(t, `(?s)good +passed.*bad +failed.*shaky +failed \(unstable\).*FAILED gate .*: bad failed \(command: [^;]*\)\n$`, out)
	assert.ElementsMatch(t, []string{"good", "bad", "shaky"}, strings.Fields(u.read("ran")))
	assert.Equal(t, map[string]string{"branch": "main", "suite": "gate"}, u.stored("gate.bad").Labels)
	u.expect(result.ExitUsage, "run", "suite.yaml", "--id", "gate", "--only", "good")

	var junit struct {
		Failures int `xml:"failures,attr"`
		Suites   []struct {
			Failures int `xml:"failures,attr"`
		} `xml:"testsuite"`
	}
	require.NoError(t, xml.Unmarshal([]byte(u.expect(0, "report", "gate", "--format", "junit").stdout.String()), &junit))
	assert.GreaterOrEqual(t, len(junit.Suites), 3)
	assert.Positive(t, junit.Failures)

	u.write("fixed", "")
	u.write("ran", "")
	record := u.verdict(0, "retry", "gate")
	assert.ElementsMatch(t, []string{"bad", "shaky"}, strings.Fields(u.read("ran")))
	assert.Equal(t, map[string]result.Status{"good": result.Passed, "bad": result.Passed, "shaky": result.Failed}, statusesOf(record))
	assert.Equal(t, []int{2, 1, 2}, []int{record.Attempt, record.Runs[0].Attempt, record.Runs[1].Attempt})
	assert.True(t, record.Flaky && record.Runs[1].Flaky)
}

func TestARetriedSuiteWaitsForARunThatIsBeingRetriedByItself(t *testing.T) {
	defer light(t)()
	u := newUser(t)
	u.write("slow.yaml", "steps:\n  - command: echo ran >> ran; test -e fixed && until [ -e release ]; do sleep 0.1; done\n")
	u.expect(result.ExitGateFailed, "run", u.write("suite.yaml", "tests: [slow.yaml]"), "--id", "gate")
	u.write("fixed", "")
	u.expect(0, "retry", "gate.slow", "--detach")
	u.expect(0, "retry", "gate", "--detach")
	eventually(t, "the suite has found the run open", func() bool {
		return strings.Contains(u.temporal("workflow", "show", "--workflow-id", "gate").exits(0).stdout.String(), "StartChildWorkflowExecutionFailed")
	})
	u.write("release", "")
	assert.Equal(t, 2, u.verdict(0, "watch", "gate").Runs[0].Attempt)
	assert.Equal(t, "ran\nran\n", u.read("ran"))
}

func TestRunsStartFromAPlainInputAndFromASchedule(t *testing.T) {
	defer light(t)()
	u := newUser(t)
	assert.Contains(t, u.expect(result.ExitUsage, "schedule", "list").stderr.String(), "a Temporal server and a worker that stay up")
	c := startServer(u)
	worker := u.start("worker")

	plain := func(code int, workflow, id, input string) string {
		call := u.spawn(need(t, temporalCLI), "workflow", "start", "--task-queue", "longhaul", "--type", workflow, "--workflow-id", id, "--input", input)
		call.exits(0)
		return u.verdict(code, "watch", id).Reason
	}
	plain(0, "longhaul.Test", "inline", `{"test": "nap", "source": "steps: [sleep: 1ms]"}`)
	assert.Contains(t, plain(result.ExitUsage, "longhaul.Test", "typo", `{"test": "serve-soak", "sise": "smoke"}`), "unknown field sise: did you mean size?")
	assert.Contains(t, plain(result.ExitUsage, "longhaul.Suite", "misspelt", `{"suite": {"name": "release", "only": ["serve-sock"]}}`), "did you mean serve-soak?")

	u.write("hold.yaml", "steps: [sleep: forever]")
	u.write("nightly.yaml", "tests: [hold.yaml]")
	schedule := func(args ...string) (status starter.ScheduleStatus) {
		require.NoError(t, json.Unmarshal([]byte(u.expect(0, append([]string{"schedule", "add", "--json"}, args...)...).stdout.String()), &status))
		return status
	}
	find := func(name string) (found starter.ScheduleStatus) {
		found, err := starter.Starter{Client: c}.Schedule(t.Context(), name)
		require.NoError(t, err)
		return found
	}
	assert.False(t, schedule("often", "nightly.yaml", "--every", "1s").Next.IsZero())
	eventually(t, "a time is skipped for the open run", func() bool { return find("often").Skipped > 0 })
	u.expect(0, "schedule", "pause", "often")
	first := find("often")
	assert.Equal(t, 1, first.Runs)
	assert.Contains(t, u.expect(result.ExitUsage, "schedule", "trigger", "often").stderr.String(), first.LastRun+" is still open")
	eventually(t, "the suite's test runs", func() bool { return stepOf(u.stored(first.LastRun+".hold"), "sleep").Status == result.Running })
	record := u.verdict(0, "finish", first.LastRun)
	assert.Equal(t, map[string]result.Status{"hold": result.Passed}, statusesOf(record))
	assert.Equal(t, "often", record.Labels["schedule"])

	u.write("two.yaml", "tests: [hold.yaml, {test: hold.yaml, name: later}]")
	u.expect(result.ExitUsage, "schedule", "add", "often", "two.yaml", "--every", "1d")
	assert.True(t, schedule("often", "two.yaml", "--cron", "0 2 * * *", "--timezone", "Europe/Berlin", "--replace").Paused)
	id := strings.TrimSpace(u.expect(0, "schedule", "trigger", "often").stdout.String())
	eventually(t, "the suite's first test runs", func() bool { return stepOf(u.stored(id+".hold"), "sleep").Status == result.Running })
	record = u.verdict(0, "cancel", id)
	assert.Equal(t, result.Cancelled, record.Status)
	assert.Equal(t, map[string]result.Status{"hold": result.Cancelled, "later": result.Skipped}, statusesOf(record))

	_, err := c.ScheduleClient().Create(t.Context(), client.ScheduleOptions{ID: "theirs", Action: &client.ScheduleWorkflowAction{Workflow: "Backup", TaskQueue: "other"}})
	require.NoError(t, err)
	assert.Contains(t, u.expect(result.ExitUsage, "schedule", "remove", "theirs").stderr.String(), "not longhaul's")
	u.expect(result.ExitUsage, "schedule", "add", "wrong", "--sweep", "--cron", "61 * * * *")
	u.expect(0, "schedule", "resume", "often")
	assert.Regexp(t, `^NAME.*\noften +two +0 2 \* \* \* Europe/Berlin +20.*\n$`, u.expect(0, "schedule", "list").stdout.String())
	u.expect(0, "schedule", "remove", "often")
	u.expect(result.ExitUsage, "schedule", "pause", "often")

	worker.signal(syscall.SIGTERM).exits(0)
}
