package inject

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/cluster"
	clusterkinds "github.com/longhaul-tests/longhaul/internal/cluster/kinds"
	"github.com/longhaul-tests/longhaul/internal/cluster/kuberay"
	"github.com/longhaul-tests/longhaul/internal/fault"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/machine/home"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/ray/rayjob"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// rayFault is what the faults of a chaos step share: their targets, the proof that they
// took effect, and the look at the cluster afterwards.
type rayFault struct {
	slot   protocol.Slot
	run    machine.Run
	folder fault.Folder
	// cluster and site are nil in a test with no cluster, which only a team's own faults allow.
	cluster cluster.Cluster
	site    cluster.Breakable
}

// onRay makes the opener of a kind of fault that builds on a rayFault.
func onRay(build func(rayFault, *step.Registry) (Injector, error)) opener {
	return func(slot protocol.Slot, kinds *step.Registry) (Injector, error) {
		r := rayFault{slot: slot, folder: Job{Slot: slot}.folder()}
		folders, err := home.Find()
		if err == nil {
			r.run, err = machine.Host{Home: folders}.Open(slot.Env)
		}
		if err == nil && r.run.Cluster != protocol.KindNone {
			r.cluster, err = clusterkinds.Open(r.run)
		}
		if err != nil {
			return nil, err
		}
		if r.site, _ = r.cluster.(cluster.Breakable); r.site == nil && (r.cluster != nil || slot.Kind != protocol.OwnFault) {
			return nil, verdict.OfTest("its kind of cluster takes no faults")
		}
		return build(r, kinds)
	}
}

func (r rayFault) prefix() string { return rayjob.Prefix(r.run.Env) }

// Prepare tells the monitor of this one victim, and of nothing else that may go with it.
func (r rayFault) Prepare(ctx context.Context, job *Job) error {
	victim, own := *job.Victim, r.run.Cluster == protocol.KindKubeRay
	switch victim.Role {
	case step.TargetNode:
		job.Notice = fault.Notice{NodeID: victim.NodeID}
	case step.TargetGCS, step.TargetRedis:
		// A head that `ray start` runs ends with its GCS.
		if job.Notice = (fault.Notice{Control: true, NodeID: victim.NodeID, Role: result.GCS}); r.run.Cluster != protocol.KindLocal {
			job.Notice.Role = ""
		}
	default:
		job.Notice = fault.Notice{NodeID: victim.NodeID, Role: result.Role(victim.Role), PID: victim.PID}
		return r.saveShape(ctx, job)
	}
	if job.Kind == step.FaultKill || job.Kind == step.FaultDrain {
		// A load from Ray's nodes then takes the loss of its sender for planned.
		lost := protocol.Victim{NodeID: victim.NodeID}
		if victim.Role != step.TargetNode {
			if lost.NodeID = ""; own {
				lost.Part = kuberay.Head
			}
		}
		if err := kuberay.Folder(r.run.Kubernetes()).NoteVictim(lost, r.folder); err != nil {
			return verdict.OfMachine(err)
		}
	}
	return errors.Join(r.site.Expect(ctx, victim, r.folder), r.saveShape(ctx, job))
}

// noEffect is the error of an Inject that has reached its victim, and changed nothing.
type noEffect string

func (e noEffect) Error() string { return string(e) }

// confirmed does an act unless it is known to have taken effect. It then writes down that it has, and when.
func (r rayFault) confirmed(ctx context.Context, act func() (hit bool, at time.Time, err error)) (bool, error) {
	lock, err := disk.Lock(ctx, r.folder.Acting())
	if err != nil {
		return false, err
	}
	defer func() { _ = lock.Close() }()
	if disk.Exists(r.folder.Hit()) {
		return false, nil
	}
	hit, at, err := act()
	if !hit || err != nil {
		return false, err
	}
	return true, verdict.OfMachine(errors.Join(disk.WriteJSON(r.folder.Sent(), at), disk.Replace(r.folder.Hit(), nil, disk.Private)))
}

var notHitYet = Health{Lack: "the fault has not taken effect", Code: result.ExitLost, Unhit: true}

// awaitHit is the part of Health before the fault. It looks for itself if the worker has died in the act.
func (r rayFault) awaitHit(ctx context.Context, job Job) (_ Health, hit bool) {
	if disk.Exists(r.folder.Hit()) {
		return Health{}, true
	}
	if acting, _ := disk.Locked(r.folder.Acting()); acting {
		return notHitYet, false
	}
	if untouched, err := r.Exists(ctx, *job.Victim); err != nil {
		return Health{Lack: fmt.Sprintf("%s cannot be reached: %v", job.Victim.Name, err), Code: result.ExitLost}, false
	} else if untouched {
		return notHitYet, false
	}
	return notHitYet, disk.Replace(r.folder.Hit(), nil, disk.Private) == nil
}
