package inject

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/fault"
	"github.com/longhaul-tests/longhaul/internal/machine/reexec"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/result"
)

// timerTask times the recovery from one fault in a process of its own, so that
// the figure holds whether or not a worker is there.
var timerTask = reexec.Task[Job, protocol.Recovery]{Helper: "__await_recovery", InputFile: "job.json", OutputFile: fault.OutcomeFile}

func init() { timerTask.Serve(runTimer) }

func runTimer(ctx context.Context, files reexec.Folder[Job, protocol.Recovery], job Job) error {
	folder := fault.Folder(files.Dir)
	if disk.Exists(folder.Outcome()) {
		return nil
	}
	recovery, err := timeRecovery(ctx, job, folder)
	if err != nil {
		return err
	}
	return files.WriteOutput(recovery)
}

// timeRecovery prints what is lacking, whenever that changes.
func timeRecovery(ctx context.Context, job Job, folder fault.Folder) (protocol.Recovery, error) {
	injector, err := open(job.Slot)
	if err != nil {
		return protocol.Recovery{}, err
	}
	within := job.Config.RecoverWithin
	var (
		after             time.Duration
		health, ofProduct Health
		ofProductAt       time.Time
	)
	err = poll.Until(ctx, time.Second, func() (bool, error) {
		var sent time.Time
		if found, err := disk.ReadJSON(folder.Sent(), &sent); !found {
			return false, errors.Join(err, os.RemoveAll(folder.Unwatched()))
		}
		before := health.Lack
		health = injector.Health(ctx, job)
		after = time.Since(sent)
		if health.Lack != before {
			fmt.Printf("%.0fs after %s: %s\n", after.Seconds(), job.Name(), cmp.Or(health.Lack, "the cluster is whole"))
		}
		if health.Lack == "" {
			return true, nil
		}
		if health.Code != result.ExitLost {
			_ = os.Remove(folder.Unwatched()) // If it stays, a figure that holds is left out.
		}
		if health.Code == result.ExitStepFailed {
			ofProduct, ofProductAt = health, time.Now()
		}
		// A fault that has not hit is still to come: its worker may have died just before it.
		return after >= within.Std() && !health.Unhit, nil
	})
	recovery := protocol.Recovery{Index: job.Index, AfterS: after.Round(100 * time.Millisecond).Seconds()}
	switch {
	case err != nil:
	case health.Lack != "":
		// The last look may fall just after a later fault, when the infrastructure always
		// lacks something. So the product is blamed if it lacked anything in the second half.
		if time.Since(ofProductAt) < within.Std()/2 {
			health = ofProduct
		}
		if health.Explain != nil {
			health.Lack = health.Explain(ctx)
		}
		recovery.Code = health.Code
		recovery.Reason = fmt.Sprintf("the cluster did not recover within %s of %s, of the %s %s: %s",
			within, job.Name(), job.Role, job.Victim.Name, health.Lack)
	case disk.Exists(folder.Unwatched()):
		fmt.Printf("The recovery from %s came while its timer was gone, so that time is an upper bound.\n", job.Name())
		recovery.Untimed = true
		// It may have taken any time up to this look, so it counts only if even that is soon enough.
		if recovery.AfterS > within.Std().Seconds() {
			recovery.Code = result.ExitUnmeasured
			recovery.Reason = fmt.Sprintf("nobody saw whether the cluster recovered within %s of %s: "+
				"the process that timed it was lost, and it was whole after %.0fs", within, job.Name(), recovery.AfterS)
		}
	}
	return recovery, err
}
