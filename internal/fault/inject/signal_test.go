package inject

import (
	"fmt"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// target is a real process, and the place where the script runs.
type target struct {
	t          *testing.T
	marks, uid string
}

func newTarget(t *testing.T) target {
	cmd := exec.Command("sh", "-c", "sleep 600 & wait")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _, _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL), cmd.Wait() })
	p := target{t: t, marks: t.TempDir()}
	p.uid = p.say(`look %d && echo %[1]d:$birth`, cmd.Process.Pid)
	return p
}

func (p target) say(format string, args ...any) string {
	output, err := exec.Command("sh", "-c", "marks="+p.marks+"\n"+signalScript+fmt.Sprintf(format, args...)).CombinedOutput()
	require.NoError(p.t, err, "%s", output)
	return strings.TrimSpace(string(output))
}

func (p target) isFrozen() bool { return p.say("if frozen %s; then echo yes; fi", p.uid) == "yes" }

func TestAProcessThatTookOverAPidIsNeverSignalled(t *testing.T) {
	p := newTarget(t)
	assert.Equal(t, saidGone, p.say("kill_once a %s0 worker", p.uid))
	assert.Equal(t, saidGone, p.say("freeze_once b %s0 worker 60", p.uid))
	assert.Equal(t, saidUntouched, p.say("status a %s", p.uid))
	assert.False(t, p.isFrozen())

	assert.Equal(t, saidHit, p.say("kill_once a %s worker", p.uid))
	assert.Equal(t, []string{saidHit, saidGone}, []string{p.say("status a %s", p.uid), p.say("status other %s", p.uid)})
}

func TestAFreezeEndsByItselfAndHappensOnce(t *testing.T) {
	p := newTarget(t)
	assert.Equal(t, saidHit, p.say("freeze_once a %s node 0.2", p.uid))
	require.Eventually(t, func() bool { return !p.isFrozen() }, time.Minute, 20*time.Millisecond)
	assert.Equal(t, saidHit, p.say("freeze_once a %s node 600", p.uid))
	assert.False(t, p.isFrozen())
}

func TestATimerKillsADrainedNodeAndNoProcessThatTookOverItsPid(t *testing.T) {
	p := newTarget(t)
	p.say("kill_after a %s0 node 0; wait", p.uid)
	assert.Equal(t, saidUntouched, p.say("status a %s", p.uid))

	p.say("kill_after a %s node 0.1", p.uid)
	require.Eventually(t, func() bool { return p.say("status other %s", p.uid) == saidGone }, time.Minute, 20*time.Millisecond)
}

func TestAThawEndsAFreezeOrForestallsIt(t *testing.T) {
	p := newTarget(t)
	assert.Equal(t, saidHit, p.say("freeze_once a %s worker 60", p.uid))
	assert.True(t, p.isFrozen())
	p.say("thaw a")
	assert.False(t, p.isFrozen())

	p.say("thaw late")
	p.say("freeze_once late %s worker 60", p.uid)
	assert.False(t, p.isFrozen())
}

func TestAProcessOfAnotherNodeIsNoVictim(t *testing.T) {
	p := newTarget(t)
	pid, _, _ := strings.Cut(p.uid, ":")
	assert.Equal(t, saidGone, p.say("identify worker no-such-node %s", pid))
}
