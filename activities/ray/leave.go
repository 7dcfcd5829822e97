package ray

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/ray"
	"github.com/longhaul-tests/longhaul/internal/ray/rayjob"
)

const (
	// leavePatience bounds each part of leaving a cluster.
	leavePatience = 6 * time.Minute
	// monitorPeriod is well above the second between two of Ray's looks at a job.
	monitorPeriod = 3 * time.Second
)

// sharedByRay matches the namespaces of the actors that Ray's libraries make once for a
// whole cluster. They count as the first user's, and serve every other.
var sharedByRay = regexp.MustCompile(`^(serve$|_|ray[._]|Autoscaling|ActorLocationTracker$)`)

// leave takes the run's jobs, apps, detached actors, placement groups and resource
// request off an attached cluster. A second call removes what is left.
func (a activities) leave(ctx context.Context, in protocol.ClusterInput) (protocol.ClusterEnd, error) {
	run, err := a.host.Open(in.Env)
	if jobs, _ := filepath.Glob(run.Path("steps", "*", "job-*")); err != nil || len(jobs) == 0 && !in.Env.Reused {
		return protocol.ClusterEnd{}, err
	}
	// A follower would submit its job if that has not been done yet.
	if err := run.Processes().Close(ctx); err != nil {
		return protocol.ClusterEnd{}, err
	}
	client, err := rayjob.Access{Attached: in.Cluster.Attach, Withheld: run.Withheld}.Client()
	l := leaver{run: run, client: client, prefix: rayjob.Prefix(in.Env)}
	if err == nil {
		err = l.persist(ctx, "stopping the run's jobs", l.stopJobs)
	}
	if err == nil {
		err = l.persist(ctx, "removing what the run's jobs made", l.removeBelongings)
	}
	if err == nil {
		awaitActorsGone(ctx, client, l.prefix, in.Cluster.Attach.CoolDown.Std())
		err = l.persist(ctx, "deleting the run's jobs", l.deleteJobs)
	}
	if _, reason := verdict.Of(err); err != nil {
		return protocol.ClusterEnd{Left: "jobs and apps whose names start with " + l.prefix + " may be left on the cluster: " + reason}, ctx.Err()
	}
	return protocol.ClusterEnd{}, nil
}

type leaver struct {
	run       machine.Run
	client    ray.Client
	prefix    string
	deletedAt time.Time
}

// persist repeats a part until it says that it is done.
func (l *leaver) persist(ctx context.Context, what string, part func(context.Context, map[string]string) (bool, error)) error {
	ctx, cancel := context.WithTimeout(ctx, leavePatience)
	defer cancel()
	machine.Show(ctx, protocol.Live{Message: what})
	var last error
	err := poll.Until(ctx, 500*time.Millisecond, func() (done bool, err error) {
		drivers, err := l.client.Drivers(ctx, l.prefix)
		if err == nil {
			done, err = part(ctx, drivers)
		}
		if verdict.Has(err) {
			return false, err
		} else if err != nil && ctx.Err() == nil {
			last = err
		}
		return done && err == nil, nil
	})
	if err != nil && !verdict.Has(err) {
		return fmt.Errorf("%s took too long: %w", what, cmp.Or(last, err))
	}
	return err
}

func (l *leaver) stopJobs(ctx context.Context, drivers map[string]string) (bool, error) {
	done := true
	for id := range drivers {
		job, err := l.client.Job(ctx, id)
		if err == nil && job != nil && !job.Ended() && !strings.HasSuffix(id, leaveJob) {
			done, err = false, l.client.StopJob(ctx, id)
		}
		if err != nil {
			return false, err
		}
	}
	return done, nil
}

const leaveJob = "leave"

// removeBelongings needs a driver for all of it. It starts none if there is nothing to do.
func (l *leaver) removeBelongings(ctx context.Context, drivers map[string]string) (bool, error) {
	own := belongings{Apps: []string{}}
	if _, err := disk.ReadJSON(belongingsFile(l.run), &own); err != nil {
		return false, err
	}
	groups, actors, requested := []string{}, []ray.Actor{}, false
	for id, driver := range drivers {
		if requested = requested || strings.Contains(id, ".request-"); driver == "" || !strings.HasSuffix(id, scriptSuffix) {
			continue
		}
		made, err := l.client.PlacementGroups(ctx, driver)
		if err != nil {
			return false, err
		}
		alive, err := l.client.LiveActors(ctx, driver, 10_000)
		if err != nil {
			return false, err
		}
		// A Serve that a script has started may hold other people's apps by now, and its
		// actors and placement groups count as the script's.
		if slices.ContainsFunc(alive, func(a ray.Actor) bool { return a.Namespace == "serve" }) {
			made = nil
		}
		groups = append(groups, made...)
		actors = append(actors, slices.DeleteFunc(alive, func(a ray.Actor) bool { return !a.Detached || a.Name == "" || sharedByRay.MatchString(a.Namespace) })...)
	}
	if !requested && len(own.Apps)+len(groups)+len(actors) == 0 {
		return true, nil
	}
	args := map[string]any{"run": l.prefix, "apps": own.Apps, "started_serve": own.StartedServe, "placement_groups": groups, "actors": actors}
	job, err := rayjob.New(l.run, leaveJob, "leave", args)
	folder := l.run.Path(leaveJob)
	if err = errors.Join(err, disk.Mkdir(folder)); err != nil {
		return false, err
	}
	if disk.Exists(rayjob.Folder(folder).Event("end")) {
		return true, nil // An earlier call has done it, and may have deleted the job.
	}
	return true, (&rayjob.Follower{Job: job, Folder: rayjob.Folder(folder)}).Run(ctx).Err()
}

// deleteJobs stays to see that they are gone: Ray's monitor of a job that has only just
// ended writes its record again, as failed, when it next looks.
func (l *leaver) deleteJobs(ctx context.Context, drivers map[string]string) (bool, error) {
	var errs []error
	for id := range drivers {
		errs, l.deletedAt = append(errs, l.client.DeleteJob(ctx, id)), time.Now()
	}
	return time.Since(l.deletedAt) > monitorPeriod, errors.Join(errs...)
}
