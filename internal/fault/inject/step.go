package inject

import (
	"context"
	"strconv"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/fault"
	"github.com/longhaul-tests/longhaul/internal/machine"
)

// Step is a step that injects faults, on its machine.
type Step struct {
	run      machine.Run
	launcher machine.Launcher
	id       string
}

// NewStep touches nothing: a step's state is in the run's workspace and store.
func NewStep(run machine.Run, id string) Step { return Step{run, run, id} }

func folderOf(w machine.Workspace, stepID string, index int) fault.Folder {
	return fault.Folder(w.Path("steps", stepID, "kill-"+strconv.Itoa(index)))
}

func (s Step) folder(index int) fault.Folder { return folderOf(s.run.Workspace, s.id, index) }

func (s Step) logPath() string { return s.run.Path("steps", s.id, "kills.log") }

func (s Step) log(text string) error {
	if _, err := s.run.StepDir(s.id); err != nil {
		return err
	}
	return disk.Append(s.logPath(), []byte(text))
}

func (s Step) shipLog(ctx context.Context) error { return s.run.StepLog(s.id, s.logPath()).Ship(ctx) }
