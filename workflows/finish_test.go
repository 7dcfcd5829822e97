package workflows

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/workflow"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/step"
)

func TestAFinishInTheTaskThatContinuesAsNewIsKept(t *testing.T) {
	kind := step.NewKind("endless", func(ctx workflow.Context, h step.Handle, _ struct{}) (step.Output, error) {
		workflow.GetSignalChannel(ctx, "collected").Receive(ctx, nil)
		return step.Output{}, h.ContinueAsNew(ctx, nil)
	})
	env := new(testsuite.WorkflowTestSuite).NewTestWorkflowEnvironment()
	env.RegisterDelayedCallback(func() {
		env.SignalWorkflowSkippingWorkflowTask(protocol.FinishSignal, true)
		env.SignalWorkflow("collected", nil)
	}, time.Minute)
	env.ExecuteWorkflow(stepWorkflow{kind}.run, protocol.StepInput{ID: "endless", Config: []byte("{}")})

	next, ok := errors.AsType[*workflow.ContinueAsNewError](env.GetWorkflowError())
	require.True(t, ok, env.GetWorkflowError())
	var in protocol.StepInput
	require.NoError(t, converter.GetDefaultDataConverter().FromPayloads(next.Input, &in))
	require.True(t, in.Finishing)
}
