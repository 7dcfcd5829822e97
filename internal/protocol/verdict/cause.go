package verdict

import (
	"errors"
	"strings"

	"go.temporal.io/sdk/temporal"

	"github.com/longhaul-tests/longhaul/result"
)

// Cause is a way to lose a run's machine that a workflow acts on. It travels as the type of a
// failure's cause, so that a reason can be worded freely.
type Cause struct {
	name string
	// releasedReason is all that tells it in a history of the first release.
	releasedReason string
}

var (
	// MachineGone says that nobody polls the machine's queue.
	MachineGone = Cause{"MachineGone", "no worker polls the machine's queue "}
	// Reset says that Temporal has put the workflow back, so that the attempt is no longer its own.
	Reset = Cause{"Reset", "the workflow was reset"}
)

// New returns an error with this cause.
func (c Cause) New(reason string) error {
	return withCause(result.ExitLost, reason, temporal.NewNonRetryableApplicationError(c.name, typePrefix+c.name, nil))
}

// Is says whether err has this cause.
func (c Cause) Is(err error) bool {
	app, code, ok := find(err)
	if !ok || code != result.ExitLost {
		return false
	}
	if cause, ok := errors.AsType[*temporal.ApplicationError](app.Unwrap()); ok {
		return cause.Type() == typePrefix+c.name
	}
	return strings.Contains(app.Message(), c.releasedReason)
}

// Reword gives an error with the code and the Cause of err, and another reason.
func Reword(err error, reason string, details ...any) error {
	code, _ := Of(err)
	var cause error
	if app, _, ok := find(err); ok {
		cause = app.Unwrap()
	}
	return withCause(code, reason, cause, details...)
}
