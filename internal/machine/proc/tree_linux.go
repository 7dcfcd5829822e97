package proc

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// adoptOrphans makes this process the parent of any descendant that loses its own.
func adoptOrphans() error { return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

// environment gives a process's variables, each ended by NUL, or nothing.
func environment(pid int) []byte {
	content, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/environ")
	return content
}

// openFile gives the path of what a process has open under a number, or nothing.
func openFile(pid, fd int) string {
	path, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/%d", pid, fd))
	return path
}

// ownChildren lists those of this process, which keeps p. Where the kernel has no such
// list, they are all that is below it.
func ownChildren(Process) (pids []int) {
	lists, _ := filepath.Glob("/proc/self/task/*/children")
	if len(lists) == 0 {
		return descendants([]int{os.Getpid()})
	}
	for _, list := range lists {
		content, _ := os.ReadFile(list) // The thread may have ended.
		for field := range strings.FieldsSeq(string(content)) {
			if pid, err := strconv.Atoi(field); err == nil {
				pids = append(pids, pid)
			}
		}
	}
	return pids
}

// idSpace names the boot and the namespace in which process ids and start times hold.
var idSpace = sync.OnceValue(func() string {
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	namespace, _ := os.Readlink("/proc/self/ns/pid")
	return strings.TrimSpace(string(boot)) + " " + namespace
})

// birth is empty for a process that has ended. It counts ticks since the boot: gopsutil's
// start time moves when the clock is set.
func birth(pid int) string {
	const state, startTime = 0, 19 // Their places after the name, which may hold anything.
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) <= startTime || fields[state] == "Z" {
		return ""
	}
	return idSpace() + " " + fields[startTime]
}
