package inject

import (
	"context"
	"fmt"
	"time"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/timeout"
	"github.com/longhaul-tests/longhaul/internal/ray/rayjob"
	"github.com/longhaul-tests/longhaul/result"
)

// drain gives a node its notice, and leaves a timer there that kills it when that is over. Ray cannot take a notice back.
type drain struct{ rayFault }

// Inject runs a job with a fixed id, so Ray itself refuses a second notice.
func (d drain) Inject(ctx context.Context, slot protocol.Slot) (bool, error) {
	return d.confirmed(ctx, func() (bool, time.Time, error) {
		ctx, cancel := context.WithTimeout(ctx, timeout.FaultCall)
		defer cancel()
		var answer struct {
			Accepted bool   `json:"accepted"`
			Refusal  string `json:"refusal"`
			Gone     bool   `json:"gone"`
		}
		args := map[string]any{
			"node": slot.Victim.NodeID, "notice_s": slot.Lasts().Std().Seconds(),
			"script": scriptFor("kill_after", d.mark(), slot.Victim.UID, slot.Victim.Role, seconds(slot.Lasts())),
		}
		at, err := rayjob.Ask(ctx, d.run, d.cluster.Dashboard(), slot.StepID, fmt.Sprintf("%s.drain-%d", slot.StepID, slot.Index), "drain", args, &answer)
		if err == nil && !answer.Accepted && !answer.Gone {
			err = noEffect("Ray refused the drain: " + answer.Refusal)
		}
		return answer.Accepted, at, err
	})
}

func (d drain) Health(ctx context.Context, job Job) Health {
	if health, hit := d.awaitHit(ctx, job); !hit {
		return health
	}
	// A node that has nothing left to run ends by itself, before its time.
	if alive, err := d.isAlive(ctx, *job.Victim); (alive || err != nil) && !isOver(job) {
		return Health{Lack: job.Victim.Name + " is being drained", Code: result.ExitStepFailed}
	}
	return d.recovery(ctx, job, true)
}
