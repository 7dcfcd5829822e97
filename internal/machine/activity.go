// Package machine is what activities share: their registration, and access to a
// run's workspace and store on this machine.
package machine

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"runtime/debug"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"

	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/base/secret"
	"github.com/longhaul-tests/longhaul/internal/machine/proc"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/timeout"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/result"
)

// Registry is the part of a worker that takes activities.
type Registry interface {
	RegisterActivityWithOptions(a any, options activity.RegisterOptions)
}

// Register makes run the implementation of an activity. It heartbeats for as
// long as it runs, so the death of its worker is noticed within its heartbeat timeout, and
// every error of its own gets an exit code. Known secrets are masked in all that it returns.
func Register[In, Out any](r Registry, a protocol.Activity[In, Out], run func(context.Context, In) (Out, error)) {
	wrapped := func(ctx context.Context, in In) (out Out, err error) {
		learnSecrets(in)
		shown, stop := beat(ctx)
		defer stop()
		defer func() {
			learnSecrets(in) // It may have made a cluster's token.
			out, err = secret.MaskValue(out), maskError(err)
		}()
		defer func() {
			if cause := recover(); cause != nil {
				activity.GetLogger(ctx).Error("panic", "stack", string(debug.Stack()))
				err = verdict.Newf(result.ExitError, "%s panicked: %v", a.Name, cause)
			}
		}()
		out, err = RetryStoreFor(run, timeout.Store)(shown, in)
		return out, Classify(ctx, err)
	}
	r.RegisterActivityWithOptions(wrapped, activity.RegisterOptions{Name: a.Name})
}

// RetryStore makes the activity of a long step wait out a store that fails for some minutes.
func RetryStore[In, Out any](run func(context.Context, In) (Out, error)) func(context.Context, In) (Out, error) {
	return RetryStoreFor(run, timeout.StoreDuringStep)
}

// RetryStoreFor makes a function try again for so long while the store fails.
func RetryStoreFor[In, Out any](run func(context.Context, In) (Out, error), limit time.Duration) func(context.Context, In) (Out, error) {
	permanent := func(err error) bool {
		_, inStore := errors.AsType[*store.Error](err)
		return !inStore || verdict.Has(err)
	}
	policy := poll.Policy{Every: time.Second, Tolerate: limit, Permanent: permanent}
	return func(ctx context.Context, in In) (out Out, err error) {
		_ = policy.Retry(ctx, func(ctx context.Context) error { // The last call's error counts, even after a cancel.
			out, err = run(ctx, in)
			if !permanent(err) {
				Show(ctx, protocol.Live{Message: "trying again: " + err.Error()})
			}
			return err
		})
		if permanent(err) {
			return out, err
		}
		return out, verdict.New(result.ExitStore, err.Error())
	}
}

// Classify gives an error its verdict. It leaves only an interrupted attempt open to a retry.
func Classify(ctx context.Context, err error) error {
	_, inFile := errors.AsType[*fs.PathError](err)
	_, inLink := errors.AsType[*os.LinkError](err)
	switch {
	case err == nil:
		return nil
	case Cancelled(ctx):
		// The detail tells the workflow since when a worker has been at it.
		return temporal.NewCanceledError(activity.GetInfo(ctx).StartedTime)
	case ctx.Err() != nil:
		return ctx.Err()
	case verdict.Has(err):
		return verdict.Bare(err)
	case errors.Is(err, proc.ErrClosed):
		return verdict.New(result.ExitLost, err.Error())
	case inFile || inLink:
		return verdict.OfMachine(err)
	default:
		return verdict.New(result.ExitError, err.Error())
	}
}

// Cancelled says whether the workflow cancelled the activity. Its context also
// ends when the worker stops or loses the server, and then a retry follows.
func Cancelled(ctx context.Context) bool {
	return temporal.IsCanceledError(context.Cause(ctx))
}
