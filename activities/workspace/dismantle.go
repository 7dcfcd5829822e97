package workspace

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/longhaul-tests/longhaul/activities/kube"
	"github.com/longhaul-tests/longhaul/activities/ray"
	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
)

var errTakenOver = errors.New("a later attempt has taken over the workspace")

// Dismantle is the cleanup of a run whose workflow will not do it. It leaves alone a
// workspace that a retry has taken over since the claim was read. A second call, even
// at the same time, removes what is left.
func Dismantle(ctx context.Context, h machine.Host, claim machine.Claim) error {
	w := claim.Workspace()
	err := w.ChangeClaim(ctx, func(now *machine.Claim) error {
		if now.Env.Attempt != claim.Env.Attempt {
			return errTakenOver
		}
		if now.Kept() {
			now.KeptUntil = time.Now() // No retry takes it from here on.
		}
		return nil
	})
	if errors.Is(err, errTakenOver) || !disk.Exists(string(w)) {
		return nil
	}
	var problems []string
	note := func(end protocol.ClusterEnd, err error) {
		if _, reason := verdict.Of(err); err != nil && disk.Exists(string(w)) {
			problems = append(problems, reason)
		} else if end.Left != "" {
			problems = append(problems, end.Left)
		}
	}
	note(ray.Remove(ctx, h, claim))
	note(kube.Remove(ctx, h, claim.Env))
	if ctx.Err() != nil {
		return ctx.Err() // The workspace has what the next call needs.
	}
	note(protocol.ClusterEnd{}, w.Remove(ctx))
	if err := h.Flush(ctx, claim.Env); err == nil { // Otherwise it waits for a sweep.
		note(protocol.ClusterEnd{}, h.Release(claim.Env))
	}
	if len(problems) > 0 {
		return errors.New(strings.Join(problems, "; "))
	}
	return nil
}
