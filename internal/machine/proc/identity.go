package proc

import (
	"os"
	"syscall"
)

// Identity names one process for good, where its id alone may pass to a stranger.
type Identity struct {
	PID int `json:"pid"`
	// Birth says when it started, and in which boot.
	Birth string `json:"birth"`
}

// Identify gives the identity of a process that the caller knows to be its own.
func Identify(pid int) Identity { return Identity{pid, birth(pid)} }

// Alive says whether that very process still runs.
func (id Identity) Alive() bool { return id.Birth != "" && birth(id.PID) == id.Birth }

// Frozen says whether a signal has stopped it.
func (id Identity) Frozen() bool { return id.Alive() && Frozen(id.PID) }

// Signal does nothing if the process has ended.
func (id Identity) Signal(signal syscall.Signal) {
	// On Linux the handle stays with the process that has the id now, so the check holds for the signal.
	if handle, err := os.FindProcess(id.PID); err == nil {
		if id.Alive() {
			_ = handle.Signal(signal) // It may have ended just now.
		}
		_ = handle.Release()
	}
}
