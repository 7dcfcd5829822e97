package worker_test

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/testsuite"
	sdkworker "go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/longhaul-tests/longhaul/child"
	"github.com/longhaul-tests/longhaul/internal/machine/home"
	"github.com/longhaul-tests/longhaul/internal/machine/install"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/starter"
	"github.com/longhaul-tests/longhaul/step"
	"github.com/longhaul-tests/longhaul/worker"
)

// sweep is a team's own workflow, with the name in Go of one of longhaul's. Its activity is a closure, as theirs are.
func sweep(ctx workflow.Context) (answer string, err error) {
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{StartToCloseTimeout: time.Minute})
	err = workflow.ExecuteActivity(ctx, "func1").Get(ctx, &answer)
	return answer, err
}

// compose branches on a failure, and then leaves in one of several ways.
func compose(ctx workflow.Context, way string) (codes []int, err error) {
	cluster, err := child.Open(ctx, child.Options{ID: way})
	if err != nil {
		return nil, err
	}
	note := func(err error) {
		code, _ := verdict.Of(err)
		codes = append(codes, code)
	}
	run := func(config any) {
		_, err := cluster.Step(ctx, config)
		note(err)
	}
	run(step.Command{Run: "sleep 1000 &"})
	switch way {
	case "branches":
		run(step.Command{Run: "exit 3"})
		run(step.Check{})
		run(step.Load{Request: step.Request{URL: "http://127.0.0.1:1/"}, Rate: 20, Duration: step.Duration(time.Second)})
		run(step.Sleep{Duration: 1})
	case "side by side":
		workflow.Go(ctx, func(ctx workflow.Context) { _, _ = cluster.Step(ctx, step.Sleep{Duration: step.Forever}) })
		run(step.Sleep{Duration: 1})
		run(step.Sleep{Duration: 1})
	case "fails":
		return nil, errors.New("the team's own failure")
	case "is terminated":
		run(step.Sleep{Duration: step.Forever})
	}
	for range 2 {
		_, err = cluster.Close(ctx)
		note(err)
	}
	return codes, nil
}

type activityLog struct {
	interceptor.WorkerInterceptorBase
	seen sync.Map
}

func (l *activityLog) InterceptActivity(ctx context.Context, next interceptor.ActivityInboundInterceptor) interceptor.ActivityInboundInterceptor {
	l.seen.Store(activity.GetInfo(ctx).ActivityType.Name, true)
	return next
}

func startTemporal(t *testing.T) client.Client {
	if testing.Short() {
		t.Skip("this needs Temporal")
	}
	folders, err := home.Find()
	require.NoError(t, err)
	temporal, err := install.Installer{Cache: folders.Cache}.Temporal(t.Context())
	if err != nil && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	require.NoError(t, err)
	t.Setenv("TEMPORAL_VERSION_CHECK_DISABLED", "1")
	t.Setenv("LONGHAUL_HOME", t.TempDir())
	t.Setenv("LONGHAUL_CACHE", t.TempDir())
	server, err := testsuite.StartDevServer(t.Context(), testsuite.DevServerOptions{
		ExistingPath: temporal.Path, LogLevel: "never", ClientOptions: &client.Options{Logger: log.NewStructuredLogger(slog.New(slog.DiscardHandler))},
		ExtraArgs: []string{"--dynamic-config-value", "history.transferProcessorMaxPollRPS=1000"},
	})
	require.NoError(t, err)
	t.Cleanup(func() { _ = server.Stop() })
	return server.Client()
}

func TestATeamsVersionedWorker(t *testing.T) {
	const patience, tick = 3 * time.Minute, 100 * time.Millisecond
	c, ctx, intercepted := startTemporal(t), t.Context(), &activityLog{}
	plugin, err := worker.NewPlugin(c, worker.Options{})
	require.NoError(t, err)
	w := sdkworker.New(c, "team", sdkworker.Options{
		Plugins: []sdkworker.Plugin{plugin}, Interceptors: []interceptor.WorkerInterceptor{intercepted},
		DeploymentOptions: sdkworker.DeploymentOptions{UseVersioning: true, Version: sdkworker.WorkerDeploymentVersion{DeploymentName: "team", BuildID: "1"}},
	})
	for _, own := range []any{sweep, compose} {
		w.RegisterWorkflowWithOptions(own, workflow.RegisterOptions{VersioningBehavior: workflow.VersioningBehaviorPinned})
	}
	w.RegisterActivityWithOptions(func(context.Context) (string, error) { return "theirs", nil }, activity.RegisterOptions{Name: "func1"})
	require.NoError(t, w.Start())
	t.Cleanup(w.Stop)
	require.Eventually(t, func() bool {
		_, err := c.WorkerDeploymentClient().GetHandle("team").SetCurrentVersion(ctx, client.WorkerDeploymentSetCurrentVersionOptions{BuildID: "1"})
		return err == nil
	}, patience, tick)
	execute := func(t *testing.T, name string, args ...any) client.WorkflowRun {
		run, err := c.ExecuteWorkflow(ctx, client.StartWorkflowOptions{TaskQueue: "team", WorkflowExecutionTimeout: patience}, name, args...)
		require.NoError(t, err)
		return run
	}
	runs := starter.Starter{Client: c}

	t.Run("keeps its names", func(t *testing.T) {
		var answer string
		require.NoError(t, execute(t, "sweep").Get(ctx, &answer))
		assert.Equal(t, "theirs", answer)
	})
	for way, want := range map[string][]int{"branches": {0, 40, 11, 40, 0, 40, 40}, "side by side": {0, 0, 0, 0, 0}} {
		t.Run(way, func(t *testing.T) {
			var codes []int
			require.NoError(t, execute(t, "compose", way).Get(ctx, &codes))
			assert.Equal(t, want, codes)
		})
	}
	for _, way := range []string{"fails", "is terminated"} {
		t.Run(way, func(t *testing.T) {
			run := execute(t, "compose", way)
			if way == "is terminated" {
				require.Eventually(t, func() bool { status, _ := runs.Status(ctx, way); return len(status.Record.Steps) == 2 }, patience, tick)
				require.NoError(t, c.TerminateWorkflow(ctx, run.GetID(), "", ""))
			}
			require.Error(t, run.Get(ctx, nil))
			status, err := runs.Wait(ctx, way)
			require.NoError(t, err)
			assert.Equal(t, result.Cancelled, status.Record.Status)
		})
	}
	left, _ := filepath.Glob(filepath.Join(os.Getenv("LONGHAUL_HOME"), "work", "[^.]*"))
	assert.Empty(t, left)
	_, seen := intercepted.seen.Load("longhaul.command.Run")
	assert.True(t, seen, "the team's interceptor sees the machine's activities")
}
