package worker

import (
	"reflect"

	"go.temporal.io/sdk/activity"
	sdkworker "go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
)

// guest registers longhaul's workflows and activities with a team's worker, and leaves the team's own as they are.
type guest struct {
	host interface {
		RegisterWorkflowWithOptions(any, workflow.RegisterOptions)
		RegisterActivityWithOptions(any, activity.RegisterOptions)
	}
	versioning workflow.VersioningBehavior
}

func (g guest) RegisterWorkflowWithOptions(function any, options workflow.RegisterOptions) {
	options.VersioningBehavior = g.versioning
	g.host.RegisterWorkflowWithOptions(nameless(function), options)
}

func (g guest) RegisterActivityWithOptions(function any, options activity.RegisterOptions) {
	g.host.RegisterActivityWithOptions(nameless(function), options)
}

// nameless hides a function's name in Go. The SDK makes that an alias of the name that it is
// registered under, so a team's own function `sweep`, or its closure `func1`, would lead to ours.
func nameless(function any) any {
	value := reflect.ValueOf(function)
	return reflect.MakeFunc(value.Type(), value.Call).Interface()
}

// versioningFor lets a run move to the newest build, unless the team has a default of its own.
// A run may last for weeks, and every release replays the histories of the ones before.
// A replayer has no options.
func versioningFor(team *sdkworker.Options) workflow.VersioningBehavior {
	if team != nil && team.DeploymentOptions.UseVersioning && team.DeploymentOptions.DefaultVersioningBehavior == workflow.VersioningBehaviorUnspecified {
		return workflow.VersioningBehaviorAutoUpgrade
	}
	return workflow.VersioningBehaviorUnspecified
}
