package host

import (
	"context"
	"encoding/json"
	"path/filepath"

	"github.com/longhaul-tests/longhaul/internal/disk"
	"github.com/longhaul-tests/longhaul/step"
)

const offersDir = "offers"

// offer is a workspace that is made before its run has chosen a machine. If the run chooses
// another, or is refused, no cleanup of the run's knows of it.
type offer struct {
	RunID     string `json:"run_id"`
	Execution string `json:"execution"`
	Workspace string `json:"workspace"`
}

// Offer makes the workspace of env. The note is Done once the run's stored plan names
// that workspace, or once it has been removed again.
func (h Host) Offer(env step.Env) (Note, error) {
	dir, err := h.Home.Private(offersDir)
	if err != nil {
		return Note{}, err
	}
	content, err := json.Marshal(offer{RunID: env.RunID, Execution: env.Execution, Workspace: env.Workspace})
	if err != nil {
		return Note{}, err
	}
	note, err := Notes{Dir: dir}.Write(content)
	if err != nil {
		return note, err
	}
	return note, Workspace(env.Workspace).Create()
}

// WithdrawOffers removes the workspaces whose notes were left, and which their runs have
// ended without using. Until that end, a plan that names one may still reach the store.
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
		// Temporal is asked first, since a run may use the workspace up to its end.
		ended := !disk.Exists(string(w)) || closed(o.RunID, o.Execution)
		return w.used() || ended && w.Remove(ctx) == nil
	})
}

// used says whether a run has been at work here.
func (w Workspace) used() bool {
	return w.Processes().Used() || disk.Exists(w.Kubernetes()) || disk.Exists(w.Attachment())
}
