// Package verdict gives errors an exit code that survives Temporal's failure
// encoding. The code is set where the cause is known, and read where the run ends.
package verdict

import (
	"errors"
	"fmt"
	"strings"

	"go.temporal.io/sdk/temporal"

	"github.com/longhaul-tests/longhaul/result"
)

const typePrefix = "longhaul."

// New returns an error that is never retried. Details travel with it, after the code.
func New(code int, reason string, details ...any) error {
	return withCause(code, reason, nil, details...)
}

func withCause(code int, reason string, cause error, details ...any) error {
	return temporal.NewNonRetryableApplicationError(reason, typePrefix+string(result.StatusOf(code)), cause, append([]any{code}, details...)...)
}

// Newf is New with a formatted reason.
func Newf(code int, format string, args ...any) error {
	return New(code, fmt.Sprintf(format, args...))
}

// OfTest blames the test itself: neither the product failed, nor would a retry help.
func OfTest(reason string, details ...any) error {
	return New(result.ExitInvalidInput, "the test is at fault: "+reason, details...)
}

// OfMachine blames the worker's machine for err, which may be nil. It keeps a failed
// write from passing for an error of a remote call, which would be tried again.
func OfMachine(err error) error {
	if err == nil {
		return nil
	}
	return New(result.ExitInfra, "the worker's machine failed: "+err.Error())
}

// Has says whether err was given a code.
func Has(err error) bool {
	_, _, ok := find(err)
	return ok
}

// Bare strips what wraps an error that has a code: Temporal would otherwise
// record the wrapper's type, and retry.
func Bare(err error) error {
	if app, _, ok := find(err); ok {
		return app
	}
	return err
}

// Of gives the exit code of err and its reason, without the wrapping that
// Temporal adds. An error that was given no code has an unknown cause.
func Of(err error) (code int, reason string) {
	if err == nil {
		return result.ExitPassed, ""
	}
	if app, code, ok := find(err); ok {
		return code, app.Message()
	}
	if temporal.IsCanceledError(err) {
		return result.ExitCancelled, "cancelled"
	}
	if app, ok := errors.AsType[*temporal.ApplicationError](err); ok {
		return result.ExitError, app.Message()
	}
	return result.ExitError, err.Error()
}

// Detail decodes the first detail given to New, and says whether there was one.
func Detail(err error, into any) bool {
	app, code, ok := find(err)
	return ok && app.Details(&code, into) == nil
}

func find(err error) (app *temporal.ApplicationError, code int, ok bool) {
	if !errors.As(err, &app) || !app.HasDetails() || app.Details(&code) != nil {
		return nil, 0, false
	}
	return app, code, code != result.ExitPassed && app.Type() == typePrefix+string(result.StatusOf(code))
}

// OfGates gives the verdict that judged gates amount to, or nil if all passed.
func OfGates(gates []result.Gate) error {
	var reasons []string
	code := result.ExitUnmeasured
	for _, gate := range gates {
		if gate.Passed {
			continue
		}
		reasons = append(reasons, gate.Reason)
		if !gate.Inconclusive {
			code = result.ExitGateFailed
		}
	}
	if len(reasons) == 0 {
		return nil
	}
	return New(code, strings.Join(reasons, "; "))
}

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
