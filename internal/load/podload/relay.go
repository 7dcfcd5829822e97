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

	"github.com/longhaul-tests/longhaul/internal/cluster/kuberay"
	"github.com/longhaul-tests/longhaul/internal/kube"
	"github.com/longhaul-tests/longhaul/internal/load/driver"
	"github.com/longhaul-tests/longhaul/internal/load/request"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// Helper names the relay's process.
const Helper = "__relay"

// maxLosses bounds the replacements in a row that measured nothing.
const maxLosses = 5

func init() { driver.Serve(Helper, runRelay) }

// Prepare tells the relay the run's place in Kubernetes.
func Prepare(_ context.Context, _ machine.Host, run machine.Run, job *driver.Job) error {
	job.Site = kuberay.Folder(run.Kubernetes()).Site()
	return nil
}

type relay struct {
	*kube.Client
	job       driver.Job
	driver    driver.PodDriver
	out       *driver.SampleWriter
	hasSecret bool
	// files are the items of the ConfigMap.
	files []corev1.KeyToPath
}

func runRelay(ctx context.Context, job driver.Job, out *driver.SampleWriter) (err error) {
	r := &relay{job: job, driver: podDriverOf(job.Config.Tool), out: out}
	if r.Client, err = kube.Open(r.job.Site); err != nil {
		return err
	}
	if r.Ray != nil {
		request.Locate(&r.job.Config.Request, step.Env{ServeURL: r.Ray.ServeURL})
	}
	if err := r.createShared(ctx); err != nil {
		return err
	}
	for losses := 1; !r.out.Ended(); losses++ {
		before := r.out.Last.To
		s := &podSet{relay: r, stuck: r.StuckPods(), began: time.Now()}
		loss, err := s.run(ctx)
		if err != nil {
			return errors.Join(err, r.RemovePods(ctx, r.selector()))
		}
		if r.out.Last.To > before {
			losses = 0
		}
		if loss != "" && losses >= maxLosses {
			return verdict.Newf(result.ExitLost, "the load's pods were lost %d times in a row: %s", losses, loss)
		}
		if loss != "" {
			_ = r.out.Logf("The load's pods are replaced: %s", loss) // The gap shows in the samples.
		}
		if err := r.RemovePods(ctx, r.selector()); err != nil {
			return err
		}
	}
	return nil
}
