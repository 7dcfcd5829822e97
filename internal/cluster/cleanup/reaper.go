package cleanup

import (
	"context"
	"os"
	"os/exec"
	"strconv"
	"time"

	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/machine/home"
	"github.com/longhaul-tests/longhaul/internal/machine/reexec"
)

// reaperHelper removes a kept cluster when its time is up. It needs neither Temporal nor a worker.
// It has no Supervisor, whose processes end with the workspace that this one removes.
const reaperHelper = "__reap"

func startReaper(h machine.Host, claim machine.Claim) error {
	w := claim.Workspace()
	binary, err := reexec.Pin(h.Home.Cache)
	if err != nil {
		return err
	}
	cmd := exec.Command(binary, reaperHelper, string(w))
	cmd.Env = append(os.Environ(), "LONGHAUL_HOME="+h.Home.Dir, "LONGHAUL_CACHE="+h.Home.Cache)
	_, err = reexec.Daemon{Lock: w.Path("reaper-" + strconv.Itoa(claim.Env.Attempt) + ".lock"), Log: w.Path("reaper.log")}.Start(cmd)
	return err
}

func init() {
	reexec.Helper(reaperHelper, func(dir string) error { return reap(machine.Workspace(dir)) })
}

// reap ends at once if a retry or a sweep takes the workspace.
func reap(w machine.Workspace) error {
	reexec.HoldLock()
	folders, err := home.Find()
	if err != nil {
		return err
	}
	first, _, err := w.Claim()
	for claim := first; err == nil && !claim.KeptUntil.IsZero() && claim.KeptUntil.Equal(first.KeptUntil); claim, _, err = w.Claim() {
		if !claim.Kept() {
			return Teardown(context.Background(), machine.Host{Home: folders}, claim)
		}
		w.Processes().Renew()
		time.Sleep(time.Second)
	}
	return err
}
