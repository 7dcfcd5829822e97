package step

import (
	"fmt"

	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
)

// Failed returns the error that blames the product under test: the run ends as
// `failed`. Return it from a step's workflow function or from an activity,
// which is then not retried.
func Failed(format string, args ...any) error {
	return verdict.New(result.ExitStepFailed, fmt.Sprintf(format, args...))
}

// InfraError is like [Failed], but blames the infrastructure. Pipelines retry
// these runs, so use it only on evidence from outside the product. An error of
// any other type ends the run as `error`.
func InfraError(format string, args ...any) error {
	return verdict.New(result.ExitInfra, fmt.Sprintf(format, args...))
}
