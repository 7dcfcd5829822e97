package fault

import (
	"bytes"
	"encoding/json"
	"path/filepath"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/result"
)

// Notice tells the monitor of a fault before it happens, so that what follows from it is no finding.
type Notice struct {
	// IP or NodeID is the victim's. All that dies there is explained, unless there is a Role.
	IP     string `json:"ip"`
	NodeID string `json:"node_id,omitempty"`
	// Role and PID narrow that to the end of one process.
	Role result.Role `json:"role,omitempty"`
	PID  int         `json:"pid,omitempty"`
	// Anything is for a team's own fault, which does not say what it breaks.
	Anything bool `json:"anything,omitempty"`
	// Spent is the monitor's: that one process has ended.
	Spent bool `json:"spent,omitempty"`
	// Control says that it takes away the head or its Redis, so that nobody is in charge for a while.
	Control bool   `json:"control,omitempty"`
	Folder  Folder `json:"folder"`
	// Until is when it is over at the latest. It is over sooner once the Folder has an outcome.
	Until time.Time `json:"until"`
}

func noticesPath(workspace string) string { return filepath.Join(workspace, "fault-notices.jsonl") }

// Give adds it to those of a workspace. A second copy does no harm.
func (n Notice) Give(workspace string) error {
	line, err := json.Marshal(n)
	if err != nil {
		return err
	}
	return disk.Append(noticesPath(workspace), append(line, '\n'))
}

// Notices gives those from an offset on, and the offset of the next.
func Notices(workspace string, offset int64) (notices []Notice, next int64, err error) {
	content, err := disk.ReadRange(noticesPath(workspace), offset, 1<<20)
	content = content[:bytes.LastIndexByte(content, '\n')+1]
	for line := range bytes.Lines(content) {
		var n Notice
		if json.Unmarshal(line, &n) == nil { // A full disk may have cut one short, and stopped its fault.
			notices = append(notices, n)
		}
	}
	return notices, offset + int64(len(content)), err
}
