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
	Run machine.Run
	ID  string
}

func folderOf(w machine.Workspace, stepID string, index int) fault.Folder {
	return fault.Folder(w.Path("steps", stepID, "kill-"+strconv.Itoa(index)))
}

func (s Step) folder(index int) fault.Folder { return folderOf(s.Run.Workspace, s.ID, index) }

func (s Step) logPath() string { return s.Run.Path("steps", s.ID, "kills.log") }

func (s Step) log(text string) error {
	if _, err := s.Run.StepDir(s.ID); err != nil {
		return err
	}
	return disk.Append(s.logPath(), []byte(text))
}

func (s Step) shipLog(ctx context.Context) error { return s.Run.StepLog(s.ID, s.logPath()).Ship(ctx) }
