// Package inject carries out the slots of a schedule on the run's machine. It picks a victim,
// injects the fault at most once, times the recovery and stores the record. All of that is
// the same for every kind of fault, which is an [Injector].
package inject

import (
	"context"
	"encoding/json"

	"github.com/longhaul-tests/longhaul/internal/fault"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// opener gives the Injector of a slot, in a worker or in a detached process. The latter has no registry.
type opener func(protocol.Slot, *step.Registry) (Injector, error)

var kinds = map[protocol.FaultKind]opener{
	protocol.PodKill:    openPodKill,
	step.FaultKill:      onRay(func(r rayFault, _ *step.Registry) (Injector, error) { return kill{r}, nil }),
	step.FaultFreeze:    onRay(func(r rayFault, _ *step.Registry) (Injector, error) { return freeze{r}, nil }),
	step.FaultDrain:     onRay(func(r rayFault, _ *step.Registry) (Injector, error) { return drain{r}, nil }),
	step.FaultPartition: onRay(func(r rayFault, _ *step.Registry) (Injector, error) { return openPartition(r) }),
	protocol.OwnFault:   onRay(func(r rayFault, kinds *step.Registry) (Injector, error) { return own{r, kinds}, nil }),
}

// Injector is one kind of fault. Every method may be called twice, by different processes.
// An error with a verdict ends the step; after any other, the call is made again.
// One whose fault lasts is a [Reverter] too.
type Injector interface {
	// Candidates lists what the slot could hit, the oldest first. It changes nothing.
	Candidates(context.Context, protocol.Slot) ([]Candidate, error)
	// Exists says whether the victim is there and has not been hit. It changes nothing.
	Exists(context.Context, protocol.Victim) (bool, error)
	// Prepare comes before Inject. It notes the victim for those who would take its loss
	// for a crash, and saves in the job whatever Health needs and the fault destroys.
	Prepare(context.Context, *Job) error
	// Inject tries once, and says whether the victim was still there. It never hits a replacement.
	Inject(context.Context, protocol.Slot) (hit bool, err error)
	// Health is called each second from Inject on, until the cluster lacks nothing or the time is over.
	Health(context.Context, Job) Health
}

// Candidate is a possible victim.
type Candidate struct {
	protocol.Victim
	// Healthy says that it counts towards min_healthy.
	Healthy bool
	// Inspect, if set, gives its state for the step's log.
	Inspect func(context.Context) []byte
	// Identify, if set, completes the one victim that is chosen.
	Identify func(context.Context, protocol.Victim) (protocol.Victim, error)
}

// Job is the input of the process that times the recovery from one fault.
type Job struct {
	protocol.Slot `json:"kill"`
	// Saved is the injector's own.
	Saved json.RawMessage `json:"replacement,omitempty"`
	// Notice is what Prepare wants the monitor to excuse.
	Notice fault.Notice `json:"-"`
}

func (j Job) folder() fault.Folder {
	return folderOf(machine.Workspace(j.Env.Workspace), j.StepID, j.Index)
}

// Health is one look at the cluster after a fault.
type Health struct {
	// Lack is empty once the cluster has recovered.
	Lack string
	// Code is the exit code if the lack stays: ExitStepFailed if it is the product's,
	// ExitCluster if it is the infrastructure's, and ExitLost if the cluster cannot be seen.
	Code int
	// Explain, if set, gives a fuller reason than Lack, and may take longer.
	Explain func(context.Context) string
	// Unhit says that the fault has not reached the victim yet.
	Unhit bool
}

func open(slot protocol.Slot, own *step.Registry) (Injector, error) {
	if kinds[slot.Kind] == nil {
		return nil, verdict.Newf(result.ExitError, "this worker knows no fault of the kind %q", slot.Kind)
	}
	return kinds[slot.Kind](slot, own)
}
