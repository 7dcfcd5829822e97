package attach

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/cluster"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/timeout"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/ray"
	"github.com/longhaul-tests/longhaul/internal/ray/rayjob"
)

const (
	// monitorPeriod is well above the second between two of Ray's looks at a job.
	monitorPeriod = 3 * time.Second
	// detachJob removes what only a driver can.
	detachJob = "leave"
)

// Destroy takes the run's jobs, apps, detached actors, placement groups and resource
// request off the cluster, and leaves that running.
func (c *attachedCluster) Destroy(ctx context.Context) (end protocol.ClusterEnd, err error) {
	if jobs, _ := filepath.Glob(c.run.Path("steps", "*", "job-*")); c.config == nil || len(jobs) == 0 && !c.run.Env.Reused {
		return end, nil
	}
	// A follower would submit its job if that has not been done yet.
	if err := c.run.Processes().Close(ctx); err != nil {
		return end, err
	}
	client, err := c.Dashboard().Client()
	d := detacher{attachedCluster: c, client: client, prefix: rayjob.Prefix(c.run.Env)}
	if err == nil {
		err = d.repeat(ctx, "stopping the run's jobs", d.stopJobs)
	}
	// Each part goes on without the one before, unless the cluster has not answered at all.
	if d.answered {
		err = errors.Join(err, d.repeat(ctx, "removing what the run's jobs made", d.removeOwned))
		cluster.AwaitActorsGone(ctx, client, d.prefix, c.config.CoolDown.Std())
		err = errors.Join(err, d.repeat(ctx, "deleting the run's jobs", d.deleteJobs))
	}
	end.Note("jobs and apps whose names start with "+d.prefix+" may be left on the cluster", err)
	return end, ctx.Err()
}

type detacher struct {
	*attachedCluster
	client    ray.Client
	prefix    string
	deletedAt time.Time
	// answered says that the last call for the run's jobs succeeded.
	answered bool
}

// repeat gives a part the run's drivers, by their jobs, until it says that it is done.
func (d *detacher) repeat(ctx context.Context, what string, part func(context.Context, map[string]string) (bool, error)) error {
	machine.Show(ctx, protocol.Live{Message: what})
	policy := poll.Policy{
		Every: 500 * time.Millisecond, Tolerate: poll.Forever, Within: timeout.Detach, Permanent: verdict.Has,
		GiveUp: func(last error) error { return fmt.Errorf("%s took too long: %w", what, last) },
	}
	return policy.Until(ctx, func(ctx context.Context) (bool, error) {
		drivers, err := d.client.Drivers(ctx, d.prefix)
		if ctx.Err() == nil {
			d.answered = err == nil
		}
		if err != nil {
			return false, err
		}
		return part(ctx, drivers)
	})
}

func (d *detacher) stopJobs(ctx context.Context, drivers map[string]string) (bool, error) {
	done := true
	for id := range drivers {
		job, err := d.client.Job(ctx, id)
		if err == nil && job != nil && !job.Ended() && !strings.HasSuffix(id, detachJob) {
			done, err = false, d.client.StopJob(ctx, id)
		}
		if err != nil {
			return false, err
		}
	}
	return done, nil
}

// removeOwned needs a driver for all of it. It starts none if there is nothing to do.
func (d *detacher) removeOwned(ctx context.Context, drivers map[string]string) (bool, error) {
	own := ownedResources{Apps: []string{}}
	if _, err := disk.ReadJSON(d.ownedFile(), &own); err != nil {
		return false, err
	}
	groups, actors, requested := []string{}, []ray.Actor{}, false
	for id, driver := range drivers {
		requested = requested || strings.Contains(id, ".request-")
		if driver == "" || !strings.HasSuffix(id, rayjob.ScriptSuffix) {
			continue
		}
		made, err := d.client.PlacementGroups(ctx, driver)
		if err != nil {
			return false, err
		}
		alive, err := d.client.LiveActors(ctx, driver, 10_000)
		if err != nil {
			return false, err
		}
		// A Serve that a script has started may hold other people's apps by now, and its
		// actors and placement groups count as the script's.
		if slices.ContainsFunc(alive, func(a ray.Actor) bool { return a.Namespace == "serve" }) {
			made = nil
		}
		groups = append(groups, made...)
		spared := func(a ray.Actor) bool { return !a.Detached || a.Name == "" || ray.SharedByRay(a.Namespace) }
		actors = append(actors, slices.DeleteFunc(alive, spared)...)
	}
	if !requested && len(own.Apps)+len(groups)+len(actors) == 0 {
		return true, nil
	}
	args := map[string]any{
		"run": d.prefix, "apps": own.Apps, "started_serve": own.StartedServe, "placement_groups": groups, "actors": actors,
	}
	job := rayjob.New(d.run, d.Dashboard(), detachJob, "leave", args)
	folder := d.run.Path(detachJob)
	if err := disk.Mkdir(folder); err != nil {
		return false, err
	}
	if disk.Exists(rayjob.Folder(folder).Event("end")) {
		return true, nil // An earlier call has done it, and may have deleted the job.
	}
	return true, (&rayjob.Follower{Job: job, Folder: rayjob.Folder(folder)}).Run(ctx).Err()
}

// deleteJobs stays to see that they are gone: Ray's monitor of a job that has only just
// ended writes its record again, as failed, when it next looks.
func (d *detacher) deleteJobs(ctx context.Context, drivers map[string]string) (bool, error) {
	var errs []error
	for id := range drivers {
		errs, d.deletedAt = append(errs, d.client.DeleteJob(ctx, id)), time.Now()
	}
	return time.Since(d.deletedAt) > monitorPeriod, errors.Join(errs...)
}
