package inject

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/timeout"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// Reverter is an Injector whose fault lasts.
type Reverter interface {
	// Revert ends the fault, whether or not it has begun or is over. It is called again after an error.
	Revert(context.Context, Job) error
}

// isOver says whether a lasting fault has had its time.
func isOver(job Job) bool { return !time.Now().Before(endOf(job)) }

func endOf(job Job) (sent time.Time) {
	_, _ = disk.ReadJSON(job.folder().Sent(), &sent) // Without it, nothing lasts.
	return sent.Add(job.Lasts().Std())
}

// revert notes when the fault ended. A built-in one has ended itself on time, even if this comes later.
func revert(ctx context.Context, r Reverter, job Job) error {
	if disk.Exists(job.folder().Reverted()) {
		return nil
	}
	if err := r.Revert(ctx, job); err != nil {
		return err
	}
	at := time.Now()
	if job.Kind != protocol.OwnFault && isOver(job) {
		at = endOf(job)
	}
	return disk.WriteJSON(job.folder().Reverted(), at.UTC())
}

// awaitRevert is the part of Health in which the victim is as `state` says.
func awaitRevert(ctx context.Context, r Reverter, job Job, state string) (_ Health, over bool) {
	health := Health{Lack: job.Victim.Name + " " + state, Code: result.ExitCluster}
	if !isOver(job) && !disk.Exists(job.folder().Reverted()) {
		return health, false
	}
	if err := revert(ctx, r, job); err != nil {
		health.Explain = func(context.Context) string { return health.Lack + ": " + err.Error() }
		return health, false
	}
	return Health{}, true
}

// revertOwnIfDue does for a team's fault what the timer's process does for the others.
func (s Step) revertOwnIfDue(ctx context.Context, index int) error {
	job, _, err := timerTask.At(string(s.folder(index))).Input()
	if err != nil || job.Kind != protocol.OwnFault || job.Lasts() == 0 || !isOver(job) {
		return err
	}
	return s.revert(ctx, job)
}

func (s Step) revert(ctx context.Context, job Job) error {
	if job.Lasts() == 0 || !disk.Exists(job.folder().Sent()) || disk.Exists(job.folder().Reverted()) {
		return nil
	}
	injector, err := open(job.Slot, s.kinds)
	reverter, lasts := injector.(Reverter)
	if err != nil || !lasts {
		return err
	}
	policy := poll.Policy{Every: 500 * time.Millisecond, Tolerate: poll.Forever, Within: timeout.FaultCall, Permanent: verdict.Has}
	return policy.Retry(ctx, func(ctx context.Context) error { return revert(ctx, reverter, job) })
}

// Revert ends the step's faults that still last, and stores when. A second call finds none.
func (s Step) Revert(ctx context.Context) error {
	folders, _ := fs.Glob(os.DirFS(s.run.Path("steps")), s.id+"/"+folderPrefix+"*") // The pattern is well formed.
	var errs []error
	for _, folder := range folders {
		job, found, err := timerTask.At(s.run.Path("steps", folder)).Input()
		if !found || job.Env.Attempt != s.run.Env.Attempt || disk.Exists(job.folder().Outcome()) && disk.Exists(job.folder().Reverted()) {
			errs = append(errs, err)
			continue
		}
		cut := protocol.Recovery{Index: job.Index, Code: result.ExitCancelled}
		if err := s.revert(ctx, job); err != nil {
			_, reason := verdict.Of(err)
			errs = append(errs, fmt.Errorf("%s, of %s, was not reverted: %s", job.Name(), job.Victim.Name, reason))
		} else if reverted, _ := disk.ReadJSON(job.folder().Reverted(), &cut.RevertedAt); reverted && !disk.Exists(job.folder().Outcome()) {
			_ = store.PutJSON(ctx, s.run.Store, s.run.Keys.Recovery(job.StepID, job.Index), cut) // It is only the time.
		}
	}
	return errors.Join(errs...)
}

// RevertAll is [Step.Revert] for all of a run's steps, before its cluster is left, kept or removed. Kinds may be nil.
func RevertAll(ctx context.Context, run machine.Run, kinds *step.Registry) error {
	return NewStep(run, "*", kinds).Revert(ctx)
}
