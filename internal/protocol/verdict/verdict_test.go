package verdict

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"go.temporal.io/sdk/temporal"

	"github.com/longhaul-tests/longhaul/result"
)

func TestACauseOutlivesItsReasonAndTemporalsEncoding(t *testing.T) {
	failures := temporal.GetDefaultFailureConverter()
	err := Reword(fmt.Errorf("wrapped: %w", MachineGone.New("gone")), "the workflow was reset")
	err = failures.FailureToError(failures.ErrorToFailure(err))
	assert.True(t, MachineGone.Is(err))
	assert.False(t, Reset.Is(err))
}

func TestAReasonThatQuotesACauseIsNotTakenForIt(t *testing.T) {
	assert.False(t, MachineGone.Is(New(result.ExitStepFailed, "exit 1: no worker polls the machine's queue q")))
	assert.True(t, MachineGone.Is(New(result.ExitLost, "check: no worker polls the machine's queue q")), "as the first release wrote it")
}
