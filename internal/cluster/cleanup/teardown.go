// Package cleanup ends what a run has on its machine and beyond: it tears a workspace down with
// its cluster, or keeps both for a time.
package cleanup

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/cluster"
	"github.com/longhaul-tests/longhaul/internal/cluster/kinds"
	"github.com/longhaul-tests/longhaul/internal/fault/inject"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/machine/proc"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/timeout"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/step"
)

var errTakenOver = errors.New("a later attempt has taken over the workspace")

// RemoveWorkspace is the last part of a run's own cleanup: it ends the run's processes and
// removes its files. A second call finds nothing to do, and gives the same answer.
func RemoveWorkspace(ctx context.Context, h machine.Host, env step.Env) (protocol.ClusterEnd, error) {
	w, err := h.Workspace(env)
	if err != nil || machine.Superseded(env) {
		return protocol.ClusterEnd{}, err
	}
	end := ExamineBackground(ctx, h, env)
	end.Absent = w.AbsentSince(time.Time{})
	if run, err := h.Open(env); err == nil && run.Cluster == protocol.KindNone { // Otherwise that came before the cluster's end.
		_ = inject.RevertAll(ctx, run, h.Policy.Kinds) // Their step has tried too, and said why it could not.
	}
	return end, w.Remove(ctx)
}

// Teardown is the cleanup of a run whose workflow will not do it. It leaves alone a
// workspace that a retry has taken over since the claim was read. A second call, even
// at the same time, removes what is left.
func Teardown(ctx context.Context, h machine.Host, claim machine.Claim) error {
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
	var end protocol.ClusterEnd
	note := func(err error) {
		if disk.Exists(string(w)) { // Otherwise another call has been faster.
			end.Note("", err)
		}
	}
	run, clusters, err := open(h, claim.Env)
	if err == nil {
		err = inject.RevertAll(ctx, run, h.Policy.Kinds)
	}
	note(err)
	for _, c := range clusters {
		destroyed, err := c.Destroy(ctx)
		end = end.And(destroyed)
		note(err)
	}
	if ctx.Err() != nil {
		return ctx.Err() // The workspace has what the next call needs.
	}
	note(w.Remove(ctx))
	if err := h.Flush(ctx, claim.Env); err == nil { // Otherwise it waits for a sweep.
		note(h.Release(claim.Env))
	}
	if end.Left != "" {
		return errors.New(end.Left)
	}
	return nil
}

func open(h machine.Host, env step.Env) (machine.Run, []cluster.Cluster, error) {
	run, err := h.Open(env)
	if err != nil {
		return run, nil, err
	}
	clusters, err := kinds.All(run)
	return run, clusters, err
}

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
