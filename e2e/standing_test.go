package e2e

import (
	"compress/gzip"
	"context"
	"flag"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/api/temporalproto"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/result"
)

var recordHistories = flag.String("histories", "", "write the servers' histories to this `folder`, for the replay test of package workflows")

// startServer gives the user a Temporal server of their own, which suggests
// continue-as-new after a few events.
func startServer(u *user) client.Client {
	return startServerWith(u, "limit.historyCount.suggestContinueAsNew=15")
}

func startServerWith(u *user, dynamicConfig string) client.Client {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(u.t, err)
	address := listener.Addr().(*net.TCPAddr)
	require.NoError(u.t, listener.Close())
	server := u.spawn(need(u.t, temporalCLI), "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", strconv.Itoa(address.Port),
		"--namespace", "release", "--dynamic-config-value", dynamicConfig)
	u.t.Cleanup(func() { server.signal(syscall.SIGKILL).exits(-1) })
	u.setenv("TEMPORAL_ADDRESS="+address.String(), "TEMPORAL_NAMESPACE=release")
	var c client.Client
	eventually(u.t, "Temporal answers", func() bool {
		c, err = client.Dial(client.Options{HostPort: address.String(), Namespace: "release", Logger: log.NewStructuredLogger(slog.New(slog.DiscardHandler))})
		return err == nil
	})
	u.t.Cleanup(c.Close)
	u.t.Cleanup(func() { saveHistories(u.t, c) })
	return c
}

func TestTheHistoriesOfFurtherSteps(t *testing.T) {
	if *recordHistories == "" {
		t.Skip("needs -histories")
	}
	u := newRayUser(t)
	u.expect(0, "run", "--id", "steps", u.write("test.yaml", `
cluster: local
steps:
  - serve: hey
  - wait_replicas: 1
  - sequence:
      - chaos: {every: 1s, one_at_a_time: true, faults: [freeze: {target: replica, for: 1s}]}
      - upgrade: {app: hey, sleep: 1ms}
  - capacity: {url: /hey, from: 5, to: 6, trial: 1s, holds: latency_p99_ms < 5000}
`))
	u.saveEmbeddedHistories()
}

func TestAStandingServerAndWorker(t *testing.T) {
	defer heavy(t)()
	starter := newUser(t)
	c := startServer(starter)
	machine := newUser(t)
	machine.setenv(starter.env[len(starter.env)-2:]...)
	machine.setenv("LONGHAUL_PYTHON=" + need(t, rayPython))
	s := newService(t, 10)

	starter.expect(0, "run", "--id", "soak", "--detach", starter.write("test.yaml", `
timeout: 1h
cluster: local
steps:
  - wait_nodes: 1
  - serve: echo
  - check: {url: /echo, body: hi 0}
  - warm_up: /echo
  - sleep: 100ms
  - command: "true"
  - load: {url: %q, duration: forever, round: 1s, connections: 2}
gates: [load.rounds >= 6, load.availability > 0.85]
`, s.URL))
	assert.Contains(t, starter.expect(0, "status", "soak").stdout.String(), "waiting for a worker on the task queue longhaul")
	worker := machine.start("worker")
	rounds := func(n int) {
		eventually(t, "rounds are saved", func() bool { return len(stepOf(machine.stored("soak"), "load").Rounds) >= n })
	}
	rounds(3)
	worker.signal(syscall.SIGTERM).exits(0)
	s.awaitMore(200)
	assert.Contains(t, starter.expect(0, "list").stdout.String(), "step 7 of 7: load", "with no worker")
	worker = machine.start("worker")
	rounds(8)

	record := starter.verdict(0, "finish", "soak")
	s.assertCounted(record, "load")
	assert.Equal(t, machine.stored("soak"), record)
	assert.Empty(t, starter.stored("soak").ID, "results go to the worker's store")
	executions := listExecutions(t, c, "WorkflowId = 'soak/attempt-1/load'")
	assert.Greater(t, len(executions.GetExecutions()), 1, "the load continued as new")

	t.Run("a cancel after continue-as-new", func(t *testing.T) {
		starter.expect(0, "run", "--id", "cancelled", "--detach", starter.write("cancel.yaml",
			"steps:\n  - parallel:\n      - load: {url: %q, until: command, round: 1s}\n      - command: sleep 1000\n", s.URL))
		eventually(t, "rounds are saved", func() bool { return len(stepOf(machine.stored("cancelled"), "load").Rounds) >= 4 })
		assert.Equal(t, result.Cancelled, stepOf(starter.verdict(0, "cancel", "cancelled"), "load").Status)
	})
	t.Run("a start without the command", func(t *testing.T) {
		options := client.StartWorkflowOptions{ID: "plain", TaskQueue: "longhaul"}
		run, err := c.ExecuteWorkflow(t.Context(), options, "longhaul.Test", map[string]any{
			"test": "plain.yaml", "source": "params: {code: 0}\nsteps:\n  - command: exit ${{ code }}", "params": map[string]any{"code": 3},
		})
		require.NoError(t, err)
		assert.ErrorContains(t, run.Get(t.Context(), nil), "command: the command exited with 3")
		before := machine.stored("plain")

		run, err = c.ExecuteWorkflow(t.Context(), options, "longhaul.Test", map[string]any{"test": "plain.yaml", "source": "steps: [sleep: 1ms]"})
		require.NoError(t, err)
		assert.ErrorContains(t, run.Get(t.Context(), nil), "the id plain belongs to an earlier run")
		assert.Equal(t, before, machine.stored("plain"))

		input := map[string]any{"test": "plain.yaml", "source": "params: {code: 0}\nsteps:\n  - command: exit ${{ code }}", "retry": map[string]any{}}
		run, err = c.ExecuteWorkflow(t.Context(), options, "longhaul.Test", input)
		require.NoError(t, err)
		assert.ErrorContains(t, run.Get(t.Context(), nil), "belongs to a run with code=3, not 0")
	})
	worker.signal(syscall.SIGTERM).exits(0)
}

func TestAHoldIsQuietAndEndsWithItsRun(t *testing.T) {
	defer light(t)()
	u := newUser(t)
	c := startServer(u)
	worker := u.start("worker")
	u.expect(0, "run", "--id", "held", u.write("test.yaml", "steps: [sleep: 1s]"))
	var hold, ended int64
	for events := c.GetWorkflowHistory(t.Context(), "held", "", false, 0); events.HasNext(); {
		event, err := events.Next()
		require.NoError(t, err)
		if scheduled := event.GetActivityTaskScheduledEventAttributes(); scheduled.GetActivityType().GetName() == protocol.Hold.Name {
			hold = event.GetEventId()
			assert.Equal(t, time.Minute, scheduled.GetHeartbeatTimeout().AsDuration())
		}
		// Its first heartbeat, if that is late, may bring the cancel before the cleanup releases it.
		if id := event.GetActivityTaskCompletedEventAttributes().GetScheduledEventId() + event.GetActivityTaskCanceledEventAttributes().GetScheduledEventId(); id > 0 && id == hold {
			ended = event.GetEventId()
		}
	}
	assert.Greater(t, ended, hold)
	worker.signal(syscall.SIGTERM).exits(0)
}

func listExecutions(t *testing.T, c client.Client, query string) *workflowservice.ListWorkflowExecutionsResponse {
	listed, err := c.ListWorkflow(context.Background(), &workflowservice.ListWorkflowExecutionsRequest{Query: query})
	require.NoError(t, err)
	return listed
}

func saveHistories(t *testing.T, c client.Client) {
	if *recordHistories == "" {
		return
	}
	require.NoError(t, os.MkdirAll(*recordHistories, 0o755))
	for i, info := range listExecutions(t, c, "").GetExecutions() {
		history := &historypb.History{}
		for events := c.GetWorkflowHistory(context.Background(), info.GetExecution().GetWorkflowId(), info.GetExecution().GetRunId(), false, 0); events.HasNext(); {
			event, err := events.Next()
			require.NoError(t, err)
			history.Events = append(history.Events, event)
		}
		encoded, err := temporalproto.CustomJSONMarshalOptions{}.Marshal(history)
		require.NoError(t, err)
		name := t.Name() + "." + strings.ReplaceAll(info.GetExecution().GetWorkflowId(), "/", ".") + "." + strconv.Itoa(i) + ".json.gz"
		f, err := os.Create(filepath.Join(*recordHistories, name))
		require.NoError(t, err)
		packed := gzip.NewWriter(f)
		_, err = packed.Write(encoded)
		require.NoError(t, err)
		require.NoError(t, packed.Close())
		require.NoError(t, f.Close())
	}
}
