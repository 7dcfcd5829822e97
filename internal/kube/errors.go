package kube

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/protocol/timeout"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// Refused says whether err is an answer that asking again will not change.
func Refused(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsNotFound(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) ||
		apierrors.IsAlreadyExists(err) || apierrors.IsMethodNotSupported(err) || apierrors.IsRequestEntityTooLargeError(err)
}

// Retry repeats a call through lost connections and server errors. Its error is
// the infrastructure's, and says what could not be done.
func Retry(ctx context.Context, what string, call func() error) error {
	return RetryFor(ctx, what, timeout.Kubernetes, call)
}

// RetryFor is Retry with a limit of the caller's.
func RetryFor(ctx context.Context, what string, limit time.Duration, call func() error) error {
	return until(ctx, what, limit, func() (bool, error) { return true, call() })
}

// Until looks twice a second until look says yes. Its calls may fail as those of Retry.
func Until(ctx context.Context, what string, look func() (bool, error)) error {
	return until(ctx, what, timeout.Kubernetes, look)
}

func until(ctx context.Context, what string, limit time.Duration, look func() (bool, error)) error {
	permanent := func(err error) bool { return verdict.Has(err) || Refused(err) }
	policy := poll.Policy{Every: 500 * time.Millisecond, Tolerate: limit, Permanent: permanent}
	err := policy.Until(ctx, func(context.Context) (bool, error) { return look() })
	switch {
	case err != nil && ctx.Err() != nil:
		return ctx.Err()
	case err == nil || verdict.Has(err):
		return err
	default:
		return verdict.Newf(result.ExitCluster, "cannot %s: %v", what, err)
	}
}

// Await is Until for something that must come about within timeout.Kubernetes.
func Await(ctx context.Context, what string, look func() (bool, error)) error {
	deadline := time.Now().Add(timeout.Kubernetes)
	return Until(ctx, what, func() (bool, error) {
		done, err := look()
		if err == nil && !done && time.Now().After(deadline) {
			err = verdict.Newf(result.ExitCluster, "cannot %s: it was not done after %s", what, step.Duration(timeout.Kubernetes))
		}
		return done, err
	})
}
