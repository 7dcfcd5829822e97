package cleanup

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

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/base/shell"
	"github.com/longhaul-tests/longhaul/internal/cluster"
	"github.com/longhaul-tests/longhaul/internal/cluster/kinds"
	"github.com/longhaul-tests/longhaul/internal/fault/inject"
	"github.com/longhaul-tests/longhaul/internal/kube/manifest"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/machine/home"
	"github.com/longhaul-tests/longhaul/internal/machine/reexec"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/result"
)

// keepSlack lets the reaper be first, before the processes' own deadline and other installations.
const keepSlack = 15 * time.Minute

// Keep ends the run's measurements and leaves its cluster. A second call gives the same time.
func Keep(ctx context.Context, h machine.Host, in protocol.KeepInput) (out protocol.KeepOutcome, err error) {
	run, clusters, err := open(h, in.Env)
	if err != nil {
		return out, err
	}
	background := ExamineBackground(ctx, h, in.Env)
	var claim machine.Claim
	err = run.ChangeClaim(ctx, func(c *machine.Claim) error {
		c.KeptUntil = cmp.Or(c.KeptUntil, time.Now().Add(in.For.Std()).UTC().Round(time.Second))
		c.Ready = slices.Compact(slices.Sorted(slices.Values(slices.Concat(c.Ready, in.Ready))))
		claim = *c
		return run.Processes().Extend(c.KeptUntil.Add(keepSlack))
	})
	out.End.Note("", inject.RevertAll(ctx, run, h.Policy.Kinds))
	if err == nil {
		_, err = run.StopSteps(ctx, claim.Ready)
	}
	for i := 0; i < len(clusters) && err == nil; i++ {
		var end protocol.ClusterEnd
		end, err = keepCluster(ctx, clusters[i], claim.KeptUntil.Add(keepSlack))
		out.End = out.End.And(end)
	}
	if err != nil {
		return out, err
	}
	out.End = out.End.And(background)
	if out.Kept, err = directions(run, claim); err != nil {
		return out, err
	}
	return out, startReaper(h, claim)
}

func keepCluster(ctx context.Context, c cluster.Cluster, expiry time.Time) (end protocol.ClusterEnd, err error) {
	if keeper, ok := c.(cluster.Keeper); ok {
		end, err = keeper.Keep(ctx)
	} else {
		end = cluster.Inspect(ctx, c)
	}
	if expirer, ok := c.(cluster.Expirer); ok {
		_, err := expirer.Extend(ctx, expiry)
		end.Note("the expiry of the kept objects was not moved", err)
	}
	return end, err
}

// Extend moves the expiry of all that a run has beyond its machine. It says whether there is any such thing yet.
func Extend(ctx context.Context, run machine.Run, until time.Time) (exists bool) {
	clusters, _ := kinds.All(run) // The expiry is far away, so any failure can wait for the next time.
	for _, c := range clusters {
		if expirer, ok := c.(cluster.Expirer); ok {
			extended, _ := expirer.Extend(ctx, until)
			exists = exists || extended
		}
	}
	return exists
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
		kept.Reach = append(kept.Reach,
			"dashboard: "+run.Env.DashboardURL, "Serve: "+run.Env.ServeURL, "shell: . "+shell.Word(run.Path("env.sh")))
	}
	if place := run.Env.Kubernetes; place != nil {
		command := "kubectl"
		if place.Context != "" {
			command += " --context " + shell.Word(place.Context)
		}
		command += fmt.Sprintf(" -n %s get pods -l %s=%s", place.Namespace, manifest.RunLabel, place.Name)
		kept.Reach = append(kept.Reach, "pods: "+command)
	}
	return kept, err
}

// Reusable says whether a kept cluster is up with its set-up, and will be for long enough to be taken over.
func Reusable(ctx context.Context, h machine.Host, claim machine.Claim) bool {
	if !claim.Kept() || !disk.Exists(claim.Workspace().ClusterEnv()) || setUpIsGone(ctx, claim) {
		return false
	}
	_, clusters, err := open(h, claim.Env)
	return err == nil && !slices.ContainsFunc(clusters, func(c cluster.Cluster) bool { return c.Health(ctx) != nil })
}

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
