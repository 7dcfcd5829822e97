// Package podload sends a load from pods. Its relay is a process on the worker's
// machine that stands in for a generator there: it makes the pods, writes down the
// samples that they print, passes on the finish, and replaces pods that are lost.
// The pods go on without it, and its successor takes up their output where it ended.
package podload

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/kube"
	"github.com/longhaul-tests/longhaul/internal/load/generator"
	"github.com/longhaul-tests/longhaul/internal/load/request"
	"github.com/longhaul-tests/longhaul/internal/machine/reexec"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// Helper names the relay's process.
const Helper = "__relay"

// maxLosses bounds the replacements in a row that measured nothing.
const maxLosses = 5

func init() {
	reexec.Helper(Helper, func(dir string) error {
		folder := generator.Folder(dir)
		return folder.NoteFailure(runRelay(context.Background(), folder))
	})
}

type relay struct {
	*kube.Client
	folder    generator.Folder
	job       generator.Job
	intake    *generator.Intake
	hasSecret bool
	codeItems []corev1.KeyToPath
}

func runRelay(ctx context.Context, folder generator.Folder) (err error) {
	r := &relay{folder: folder}
	if _, err := disk.ReadJSON(folder.Job(), &r.job); err != nil {
		return err
	}
	if r.intake, err = generator.OpenIntake(folder); err != nil {
		return err
	}
	if r.Client, err = kube.Open(r.job.Site); err != nil {
		return err
	}
	if r.Ray != nil {
		request.Locate(&r.job.Config.Request, step.Env{ServeURL: r.Ray.ServeURL})
	}
	if err := r.createShared(ctx); err != nil {
		return err
	}
	for losses := 1; !r.intake.Ended(); losses++ {
		before := r.intake.Last.To
		s := &shift{relay: r, obstacles: r.Obstacles(), began: time.Now()}
		loss, err := s.run(ctx)
		if err != nil {
			return errors.Join(err, r.RemovePods(ctx, r.selector()))
		}
		if r.intake.Last.To > before {
			losses = 0
		}
		if loss != "" && losses >= maxLosses {
			return verdict.Newf(result.ExitLost, "the load's pods were lost %d times in a row: %s", losses, loss)
		}
		if loss != "" {
			_ = r.intake.Logf("The load's pods are replaced: %s", loss) // The gap shows in the samples.
		}
		if err := r.RemovePods(ctx, r.selector()); err != nil {
			return err
		}
	}
	return nil
}
