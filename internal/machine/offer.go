package machine

import (
	"context"
	"encoding/json"
	"errors"
	"path/filepath"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/step"
)

const offersDir = "offers"

// offer is a workspace that is made before its run has a machine. If the run goes to
// another, or never learns of this one, none of its cleanups removes it.
type offer struct {
	RunID     string `json:"run_id"`
	Execution string `json:"execution"`
	Workspace string `json:"workspace"`
}

// Offer makes the workspace of env, and leaves it to WithdrawOffers once `leave` is called
// or the worker dies. That function is given even with an error.
func (h Host) Offer(env step.Env) (leave func(), err error) {
	var note Note
	dir, dirErr := h.Home.Private(offersDir)
	content, err := json.Marshal(offer{RunID: env.RunID, Execution: env.Execution, Workspace: env.Workspace})
	if err = errors.Join(dirErr, err); err == nil {
		note, err = Notes{Dir: dir}.Write(content)
	}
	if err == nil {
		err = Workspace(env.Workspace).Create()
	}
	return note.Leave, err
}

// WithdrawOffers removes the workspaces that their runs have ended without using.
// Until that end, a plan that names one may still reach the store.
// What fails is tried again by the next call.
func (h Host) WithdrawOffers(ctx context.Context, closed func(runID, execution string) bool) {
	Notes{Dir: filepath.Join(h.Home.Dir, offersDir)}.Settle(func(content []byte) bool {
		var o offer
		if json.Unmarshal(content, &o) != nil {
			return true // Its worker died as it wrote this, before it made anything.
		}
		w, err := h.Workspace(step.Env{Workspace: o.Workspace})
		if err != nil {
			return false
		}
		if disk.Exists(string(w)) && !w.used() && !closed(o.RunID, o.Execution) {
			return false
		}
		// The run may have begun to use it while Temporal was asked.
		return w.used() || w.Remove(ctx) == nil
	})
}

// used says whether a run has been at work here.
func (w Workspace) used() bool {
	return w.Processes().Used() || disk.Exists(w.Kubernetes()) || disk.Exists(w.Path("attachment.json"))
}
