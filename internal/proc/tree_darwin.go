package proc

import "golang.org/x/sys/unix"

// adoptOrphans has no counterpart on macOS, where orphans are found by their marker alone.
func adoptOrphans() error { return nil }

// environment gives a process's arguments and variables, each ended by NUL, or nothing.
func environment(pid int) []byte {
	content, _ := unix.SysctlRaw("kern.procargs2", pid)
	return content
}
