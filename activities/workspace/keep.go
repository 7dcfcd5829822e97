package workspace

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/longhaul-tests/longhaul/activities/kube"
	"github.com/longhaul-tests/longhaul/activities/ray"
	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/base/shell"
	"github.com/longhaul-tests/longhaul/internal/kube/manifest"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/machine/home"
	"github.com/longhaul-tests/longhaul/internal/machine/proc"
	"github.com/longhaul-tests/longhaul/internal/machine/reexec"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/result"
)

const (
	// reaperHelper removes a kept cluster when its time is up. It needs neither Temporal nor a worker.
	reaperHelper = "__reap"
	// keepSlack lets the reaper be first, before the keepers and other installations.
	keepSlack = 15 * time.Minute
)

// keep ends the run's measurements and leaves its cluster. A second call gives the same time.
func (m activities) keep(ctx context.Context, in protocol.KeepInput) (out protocol.KeepOutcome, err error) {
	m.holds.release(in.Env)
	run, err := m.host.Open(in.Env)
	if err != nil {
		return out, err
	}
	background := m.examineBackground(ctx, run.Workspace, in.Env)
	var claim machine.Claim
	err = run.ChangeClaim(ctx, func(c *machine.Claim) error {
		c.KeptUntil = cmp.Or(c.KeptUntil, time.Now().Add(in.For.Std()).UTC().Round(time.Second))
		c.Ready = slices.Compact(slices.Sorted(slices.Values(slices.Concat(c.Ready, in.Ready))))
		claim = *c
		return run.Processes().Extend(c.KeptUntil.Add(keepSlack))
	})
	if err == nil {
		_, err = run.StopSteps(ctx, claim.Ready)
	}
	if err == nil {
		out.End, err = ray.Examine(ctx, m.host, claim)
	}
	if err == nil && in.Env.Kubernetes != nil {
		var onKubernetes protocol.ClusterEnd
		onKubernetes, err = kube.Examine(ctx, m.host, in.Env)
		out.End = out.End.And(onKubernetes)
		if _, err := kube.Extend(ctx, m.host, in.Env, claim.KeptUntil.Add(keepSlack)); err != nil {
			out.End = out.End.And(protocol.ClusterEnd{Left: "the expiry of the kept objects was not moved: " + err.Error()})
		}
	}
	if err != nil {
		return out, err
	}
	out.End = out.End.And(background)
	if out.Kept, err = directions(run, claim); err != nil {
		return out, err
	}
	return out, m.startReaper(claim)
}

// directions writes the cluster's variables as a script, since one of them names a token's file.
func directions(run machine.Run, claim machine.Claim) (result.Kept, error) {
	kept := result.Kept{Until: claim.KeptUntil, Reach: []string{}}
	kept.Host, _ = os.Hostname()
	var variables []string
	found, err := disk.ReadJSON(run.ClusterEnv(), &variables)
	if found {
		var script strings.Builder
		for _, variable := range variables {
			script.WriteString("export " + shell.Word(variable) + "\n")
		}
		err = disk.Replace(run.Path("env.sh"), []byte(script.String()), disk.Private)
		kept.Reach = append(kept.Reach, "dashboard: "+run.Env.DashboardURL, "Serve: "+run.Env.ServeURL, "shell: . "+shell.Word(run.Path("env.sh")))
	}
	if place := run.Env.Kubernetes; place != nil {
		command := "kubectl"
		if place.Context != "" {
			command += " --context " + shell.Word(place.Context)
		}
		kept.Reach = append(kept.Reach, fmt.Sprintf("pods: %s -n %s get pods -l %s=%s", command, place.Namespace, manifest.RunLabel, place.Name))
	}
	return kept, err
}

func (m activities) startReaper(claim machine.Claim) error {
	w := claim.Workspace()
	lock, err := disk.TryLock(w.Path("reaper-" + strconv.Itoa(claim.Env.Attempt) + ".lock"))
	if lock == nil {
		return err
	}
	defer func() { _ = lock.Close() }()
	binary, err := reexec.Pin(m.host.Home.Cache)
	if err == nil {
		cmd := exec.Command(binary, reaperHelper, string(w))
		cmd.Env = append(os.Environ(), "LONGHAUL_HOME="+m.host.Home.Dir, "LONGHAUL_CACHE="+m.host.Home.Cache)
		_, err = reexec.Detach(cmd, lock, w.Path("reaper.log"))
	}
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
			return Dismantle(context.Background(), machine.Host{Home: folders}, claim)
		}
		w.Processes().Renew()
		time.Sleep(time.Second)
	}
	return err
}

// Reusable says whether a kept cluster is up with its set-up, and will be for long enough to be taken over.
func Reusable(ctx context.Context, h machine.Host, claim machine.Claim) bool {
	if !claim.Kept() || !disk.Exists(claim.Workspace().ClusterEnv()) || setUpIsGone(ctx, claim) {
		return false
	}
	if claim.Local {
		state, err := claim.Workspace().Processes().Process("cluster").State()
		if err != nil || state.Phase != proc.Running {
			return false
		}
	}
	return claim.Env.Kubernetes == nil || kube.Alive(ctx, h, claim.Env)
}
