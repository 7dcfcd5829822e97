package e2e

import (
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/machine/proc"
	"github.com/longhaul-tests/longhaul/result"
)

func TestAShutdownPassesNoUnfinishedCommand(t *testing.T) {
	defer light(t)()
	u := newUser(t)
	u.expect(0, "run", "--id", "cut", "--detach", u.write("test.yaml", "steps:\n  - command: trap 'exit 0' TERM; sleep 3600 & echo $$ > script; wait\n"))
	script := u.awaitProcess("script")
	others := slices.Collect(maps.Keys(u.processes("")))
	script.Signal(syscall.SIGTERM)
	for _, pid := range others {
		_ = syscall.Kill(pid, syscall.SIGTERM) // It may have ended with another.
	}
	eventually(t, "the machine is down", func() bool { return len(u.processes("")) == 0 })

	assert.Contains(t, u.verdict(16, "watch", "cut").Reason, "as at a shutdown")
}

// awaitProcess gives the process whose id a command writes to a file.
func (u *user) awaitProcess(file string) proc.Identity {
	var pid int
	eventually(u.t, file+" is written", func() bool {
		pid, _ = strconv.Atoi(strings.TrimSpace(u.read(file)))
		return pid != 0
	})
	return proc.Identify(pid)
}

func TestAServiceThatARebootTookIsNotTheProductsFailure(t *testing.T) {
	defer light(t)()
	u := newUser(t)
	run := u.start("run", "--json", u.write("test.yaml", `
steps:
  - {id: up, setup: true, command: sleep 1000 & echo $! > service}
  - command: echo $$ > user; until [ -e rebooted ]; do sleep 0.1; done; exit 1
`))
	u.awaitProcess("user")
	u.signal("processes/command.up", syscall.SIGKILL)
	u.signal("sleep 1000", syscall.SIGKILL)
	u.write("rebooted", "")

	record := run.exits(16).record()
	assert.Contains(t, record.Reason, "what up had left running was lost")
	assert.True(t, stepOf(record, "up").Background)
}

func TestADiskThatWasFullForAMomentIsNotTheProductsFailure(t *testing.T) {
	defer light(t)()
	const fill = `fill=$TEST_OUTPUT_JSON.fill; cat /dev/zero > $fill 2>&- || true; `
	for name, script := range map[string]string{
		"still full at the end": `(sleep 2; rm $TEST_OUTPUT_JSON.fill) & ` + fill + "seq 100000",
		"free again":            fill + "seq 100000 || code=1; sleep 1; rm $fill; exit $code",
	} {
		t.Run(name, func(t *testing.T) {
			defer light(t)()
			u := newUser(t)
			smallDisk(u, filepath.Join(u.home, "work"))
			assert.Contains(t, u.verdict(12, "run", u.write("test.yaml", "steps: [command: %q]", script)).Reason, "the worker's machine failed")
		})
	}
}

func TestNginxDoesNotOutliveItsKeeper(t *testing.T) {
	defer light(t)()
	nginx := need(t, func() (string, error) { return exec.LookPath("nginx") })
	u := newUser(t)
	u.write("n.conf", "pid nginx.pid; error_log error.log; events {}")
	start := fmt.Sprintf("%s -p . -e error.log -c n.conf", nginx)
	run := u.start("run", "--id", "web", u.write("test.yaml", "steps: [{id: up, command: %q}, sleep: forever]", start))
	master := u.awaitProcess("nginx.pid")
	defer master.Signal(syscall.SIGTERM)
	eventually(t, "the command has ended", func() bool { return stepOf(u.stored("web"), "up").Status == result.Passed })
	u.signal("processes/command.up", syscall.SIGKILL)
	require.True(t, master.Alive())

	u.expect(0, "finish", "web")
	run.exits(0)
	assert.False(t, master.Alive())
}

func TestARunOutlastsAPausedWorkerAndKeeper(t *testing.T) {
	defer light(t)()
	u := newUser(t)
	run := u.start("run", u.write("test.yaml", "steps:\n  - command: echo $PPID > keeper; until [ -e release ]; do sleep 0.1; done\n"))
	keeper := u.awaitProcess("keeper")
	worker := proc.Identify(u.signal("--embedded-run", syscall.SIGSTOP))
	keeper.Signal(syscall.SIGSTOP)
	u.write("release", "")

	run.exits(0)
	assert.False(t, worker.Alive())
}
