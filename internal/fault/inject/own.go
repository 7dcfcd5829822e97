package inject

import (
	"context"
	"errors"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/fault"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// own is a team's fault. Its code runs only in a worker, since a helper starts before a program's main has registered it.
type own struct {
	rayFault
	kinds *step.Registry
}

// with gives every error a verdict, since only the fault's author knows whether to try again.
func (o own) with(use func(step.Injector) error) error {
	injector, err := o.kinds.Injector(*o.slot.Fault.Own)
	if err == nil {
		err = use(injector)
	}
	switch {
	case errors.Is(err, step.ErrNoEffect):
		return noEffect(err.Error())
	case err == nil || verdict.Has(err) || errors.Is(err, context.Canceled):
		return err
	default:
		return verdict.New(result.ExitError, err.Error())
	}
}

func (o own) Candidates(ctx context.Context, _ protocol.Slot) (candidates []Candidate, err error) {
	err = o.with(func(injector step.Injector) error {
		names, err := injector.Targets(ctx, o.run.Env)
		for _, name := range names {
			candidates = append(candidates, Candidate{Victim: protocol.Victim{Name: name}, Healthy: true})
		}
		return err
	})
	return candidates, err
}

func (o own) Exists(context.Context, protocol.Victim) (bool, error) {
	return !disk.Exists(o.folder.Hit()), nil
}

func (o own) Prepare(ctx context.Context, job *Job) error {
	job.Notice = fault.Notice{Anything: true}
	return o.saveShape(ctx, job)
}

func (o own) Inject(ctx context.Context, slot protocol.Slot) (bool, error) {
	return o.confirmed(ctx, func() (bool, time.Time, error) {
		began := time.Now()
		err := o.with(func(injector step.Injector) error { return injector.Inject(ctx, o.run.Env, slot.Victim.Name) })
		return err == nil, began, err
	})
}

func (o own) Revert(ctx context.Context, job Job) error {
	return o.with(func(injector step.Injector) error {
		if reverter, lasts := injector.(step.Reverter); lasts {
			return reverter.Revert(ctx, o.run.Env, job.Victim.Name)
		}
		return nil
	})
}

func (o own) Health(ctx context.Context, job Job) Health {
	switch {
	case !disk.Exists(o.folder.Hit()):
		return notHitYet
	case job.Lasts() > 0 && !disk.Exists(o.folder.Reverted()):
		return Health{Lack: "the fault has not been reverted", Code: result.ExitLost}
	case o.cluster == nil:
		return Health{}
	default:
		return o.recovery(ctx, job, false)
	}
}
