package proc

import (
	"strconv"

	"golang.org/x/sys/unix"
)

// adoptOrphans has no counterpart on macOS, where orphans are found by their marker alone.
func adoptOrphans() error { return nil }

// environment gives a process's arguments and variables, each ended by NUL, or nothing.
func environment(pid int) []byte {
	content, _ := unix.SysctlRaw("kern.procargs2", pid)
	return content
}

// openFile cannot be known on macOS without C.
func openFile(int, int) string { return "" }

// ownChildren stands in for the adopted children of p's shim with all that is marked.
func ownChildren(p Process) []int { return p.marked() }

// birth is empty for a process that has ended.
func birth(pid int) string {
	const zombie = 5
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil || info.Proc.P_stat == zombie {
		return ""
	}
	return strconv.FormatInt(info.Proc.P_starttime.Nano(), 10)
}
