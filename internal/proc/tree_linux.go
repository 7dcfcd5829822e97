package proc

import (
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// adoptOrphans makes this process the parent of any descendant that loses its own.
func adoptOrphans() error { return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

// environment gives a process's variables, each ended by NUL, or nothing.
func environment(pid int) []byte {
	content, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/environ")
	return content
}
