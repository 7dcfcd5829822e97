package kube

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// Patience is how long Kubernetes may fail a call that the run cannot do without.
const Patience = 5 * time.Minute

// Refused says whether err is an answer that asking again will not change.
func Refused(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsNotFound(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) ||
		apierrors.IsAlreadyExists(err) || apierrors.IsMethodNotSupported(err) || apierrors.IsRequestEntityTooLargeError(err)
}

// Persist repeats a call through lost connections and server errors. Its error is
// the infrastructure's, and says what could not be done.
func Persist(ctx context.Context, what string, patience time.Duration, call func() error) error {
	return Until(ctx, what, patience, func() (bool, error) { return true, call() })
}

// Until looks twice a second until look says yes. Calls may fail for as long as
// patience in a row.
func Until(ctx context.Context, what string, patience time.Duration, look func() (bool, error)) error {
	var failingSince time.Time
	return poll.Until(ctx, 500*time.Millisecond, func() (bool, error) {
		done, err := look()
		if err == nil {
			failingSince = time.Time{}
			return done, nil
		}
		if failingSince.IsZero() {
			failingSince = time.Now()
		}
		switch {
		case ctx.Err() != nil:
			return false, ctx.Err()
		case verdict.Has(err):
			return false, err
		case Refused(err) || time.Since(failingSince) > patience:
			return false, verdict.Newf(result.ExitCluster, "cannot %s: %v", what, err)
		default:
			return false, nil
		}
	})
}

// Await is Until for something that must come about within Patience.
func Await(ctx context.Context, what string, look func() (bool, error)) error {
	deadline := time.Now().Add(Patience)
	return Until(ctx, what, Patience, func() (bool, error) {
		done, err := look()
		if err == nil && !done && time.Now().After(deadline) {
			err = verdict.Newf(result.ExitCluster, "cannot %s: it was not done after %s", what, step.Duration(Patience))
		}
		return done, err
	})
}
