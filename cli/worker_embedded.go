package cli

import (
	"context"
	"encoding/json"
	"errors"
	"os"

	"github.com/longhaul-tests/longhaul/internal/embedded"
	"github.com/longhaul-tests/longhaul/internal/host"
	"github.com/longhaul-tests/longhaul/internal/poll"
	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/internal/verdict"
	"github.com/longhaul-tests/longhaul/internal/wire"
	"github.com/longhaul-tests/longhaul/starter"
)

// serveRun is the embedded worker of one run. It ends when the run does.
func (a *app) serveRun(ctx context.Context, b *backend, w *embedded.Worker) error {
	serving, stop := context.WithCancel(ctx)
	defer stop()
	ended := make(chan *starter.Status, 1)
	go func() {
		defer stop()
		ended <- awaitEnd(serving, b, w)
	}()
	err := a.serveQueue(serving, b, w.TaskQueue())
	stop()
	if status := <-ended; status != nil {
		return errors.Join(err, wrapUp(ctx, b, w, *status), w.Discharge())
	}
	return err
}

// awaitEnd gives nil if ctx ends first, or if the run was never started.
func awaitEnd(ctx context.Context, b *backend, w *embedded.Worker) *starter.Status {
	// With this lock free, the command that enlisted the worker has started the run or never will.
	neverStarted := func() bool {
		lock, err := b.embedded.LockStarts(ctx)
		if err != nil {
			return false
		}
		defer func() { _ = lock.Close() }()
		_, err = b.Status(ctx, w.RunID())
		return (errors.Is(err, starter.ErrNotFound) || verdict.Has(err)) && w.Discharge() == nil
	}
	for !neverStarted() {
		if status, err := b.Wait(ctx, w.RunID()); err == nil {
			return &status
		}
		if !poll.Sleep(ctx, refreshEvery) {
			break
		}
	}
	return nil
}

// wrapUp saves the worker's log and does what a terminated workflow could not:
// the cleanup, and a result with an end. After any other run, those are done.
func wrapUp(ctx context.Context, b *backend, w *embedded.Worker, status starter.Status) error {
	record := status.Record
	description, err := b.Client.DescribeWorkflow(ctx, record.ID, "")
	if err != nil {
		return err
	}
	root, err := b.home.Workspaces()
	if err != nil {
		return err
	}
	first := description.RawResponse.GetWorkflowExecutionInfo().GetFirstRunId()
	errs := []error{host.WorkspaceIn(root, record.ID, record.Attempt, first).Remove(ctx)}
	for _, child := range description.RawResponse.GetPendingChildren() {
		_ = b.Client.TerminateWorkflow(ctx, child.GetWorkflowId(), "", "its run has ended") // It may have ended too.
	}

	s, err := store.Open(status.Results)
	if err != nil {
		return errors.Join(errs...) // The run never had a store.
	}
	keys := store.AttemptOf(record.ID, record.Attempt)
	var plan wire.StoredPlan
	if content, err := s.Get(ctx, keys.Plan()); err != nil || json.Unmarshal(content, &plan) != nil || plan.Execution != first {
		return errors.Join(errs...) // The id was not this run's to write under.
	}
	if log, err := os.ReadFile(w.Log()); err == nil {
		errs = append(errs, store.Put(ctx, s, keys.WorkerLog(), log))
	}
	return errors.Join(append(errs, store.SaveRecord(ctx, s, record))...)
}
