package cleanup

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/machine/proc"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/timeout"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/step"
)

// ExamineBackground says whether what a command left running was lost, for a cause outside
// the product. It comes before anything is stopped, so a second call gives the stored answer.
func ExamineBackground(ctx context.Context, h machine.Host, env step.Env) (end protocol.ClusterEnd) {
	w := machine.Workspace(env.Workspace)
	// No failure here may prevent the cleanup. Without evidence, the verdict stays as it is.
	note, key := w.Path(fmt.Sprintf("background-%d.json", env.Attempt)), store.AttemptOf(env.RunID, env.Attempt).Lost()
	withStore := func(use func(context.Context, store.Store)) {
		ctx, cancel := context.WithTimeout(ctx, timeout.StoreInCleanup)
		defer cancel()
		if s, err := h.Store(env); err == nil {
			use(ctx, s)
		}
	}
	if found, _ := disk.ReadJSON(note, &end); found {
		return end
	}
	if !disk.Exists(string(w)) {
		withStore(func(ctx context.Context, s store.Store) { _, _ = store.GetJSON(ctx, s, key, &end) })
		return end
	}
	for _, b := range backgrounds(ctx, w) {
		code, reason := verdict.Of(machine.LostError("what "+b.stepID+" had left running", b.State))
		end = end.And(protocol.ClusterEnd{Code: code, Reason: reason})
	}
	if end.Code != 0 {
		withStore(func(ctx context.Context, s store.Store) { _ = store.PutJSON(ctx, s, key, end) })
	}
	if ctx.Err() == nil {
		_ = disk.WriteJSON(note, end)
	}
	return end
}

// background is what a step left running.
type background struct {
	stepID string
	proc.State
}

func backgrounds(ctx context.Context, w machine.Workspace) (found []background) {
	entries, _ := os.ReadDir(string(w.Processes())) // What cannot be read is no evidence.
	for _, entry := range entries {
		if stepID, ok := strings.CutPrefix(entry.Name(), machine.CommandPrefix); ok {
			if state, err := w.Processes().Process(entry.Name()).Background(ctx); err == nil && state.Phase != proc.NotStarted {
				found = append(found, background{stepID, state})
			}
		}
	}
	return found
}

// setUpIsGone says whether what a set-up step of a kept cluster left running has ended.
func setUpIsGone(ctx context.Context, claim machine.Claim) bool {
	return slices.ContainsFunc(backgrounds(ctx, claim.Workspace()), func(b background) bool {
		return b.Phase != proc.Running && slices.Contains(claim.Ready, b.stepID)
	})
}
