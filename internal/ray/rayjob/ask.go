package rayjob

import (
	"context"
	"errors"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
)

// Ask runs a short job from this process, and decodes its event `answer`. It also says when the job did its
// work, which that event has in `at` by the head's clock. A second call with the same name finds the same job.
// Its errors have no verdict: a fault may have been in the job's way.
func Ask(ctx context.Context, run machine.Run, access Access, stepID, name, program string, args, answer any) (time.Time, error) {
	h, err := Open(run, stepID, name)
	if err != nil {
		return time.Time{}, err
	}
	job, asked := New(run, access, name, program, args), time.Now()
	if !disk.Exists(h.Event("answer")) {
		end := (&Follower{Job: job, Folder: h.Folder}).Run(ctx)
		if _, reason := verdict.Of(end.Err()); !disk.Exists(h.Event("answer")) {
			return asked, errors.Join(errors.New("a job of longhaul's gave no answer: "+reason), ctx.Err())
		}
	}
	var timed struct {
		At float64 `json:"at"`
	}
	_, _ = disk.ReadJSON(h.Event("answer"), &timed) // The next read reports an error.
	if client, err := access.Client(); err == nil {
		if record, _ := client.Job(ctx, job.ID); record != nil && record.StartMS > 0 {
			delay := time.Duration(timed.At*1000-float64(record.StartMS)) * time.Millisecond
			asked = asked.Add(min(max(delay, 0), time.Since(asked)))
		}
	}
	_, err = disk.ReadJSON(h.Event("answer"), answer)
	return asked, err
}
