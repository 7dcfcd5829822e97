package child_test

import (
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/longhaul-tests/longhaul/child"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

func ExampleSuite() {
	_ = func(ctx workflow.Context, version string) (result.Record, error) {
		return child.Suite(ctx, "release", child.Options{Teams: []string{"serve"}, Params: map[string]any{"ray_version": version}})
	}
}

func ExampleSteps() {
	_ = func(ctx workflow.Context) (result.Record, error) {
		return child.Steps(ctx, []any{
			step.Serve{App: "echo", Replicas: 2},
			step.Load{Request: step.Request{URL: "/echo"}, Rate: 50, Duration: step.Duration(time.Minute)},
		}, child.Options{Cluster: "local"})
	}
}
