package protocol

import (
	"strconv"
	"time"

	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// The activities of a step that injects faults. They run on the run's machine.
var (
	AwaitLoads    = Activity[Call[FaultConfig], None]{"longhaul.load.AwaitMeasuring"}
	PickVictim    = Activity[Slot, Slot]{"longhaul.kube.PickVictim"}
	InjectFault   = Activity[Slot, SlotOutcome]{"longhaul.kube.DeleteVictim"}
	AwaitRecovery = Activity[RecoveryInput, []Recovery]{"longhaul.kube.AwaitRecovery"}
	RevertFaults  = Activity[Call[None], None]{"longhaul.fault.Revert"}
	Upgrade       = Activity[Call[step.Upgrade], Waited]{"longhaul.ray.Upgrade"}
	CollectFaults = Activity[FaultsInput, Faults]{"longhaul.store.CollectFaults"}
)

// KillPodsKind is the kind of the steps that have faults.
const KillPodsKind = "kill_pods"

// FaultConfig has the settings of a schedule and of its faults. Histories hold it in the form of kill_pods' config.
type FaultConfig = step.KillPods

// FaultKind chooses the injector of a slot.
type FaultKind string

// PodKill deletes a pod. A slot that names no kind is one.
const PodKill FaultKind = ""

// OwnFault is any of a team's own. The other kinds have their names from package step.
const OwnFault FaultKind = "own"

// The roles of a victim.
const (
	RoleHead     = "head"
	RoleWorker   = "worker"
	RoleSelected = "pod"
)

// Slot is one planned fault. PickVictim adds the victim, or why there is none.
type Slot struct {
	Call[FaultConfig]
	// Index counts from 1.
	Index int       `json:"index"`
	Kind  FaultKind `json:"kind,omitempty"`
	Role  string    `json:"role"`
	Due   time.Time `json:"due"`

	// Fault is set by a chaos step. Place is the slot's in the store, if that is not its Index.
	// Patient says that no other slot is waiting for this one.
	Fault   *step.Fault `json:"fault,omitempty"`
	Place   int         `json:"place,omitempty"`
	Patient bool        `json:"patient,omitempty"`

	Victim *Victim `json:"victim,omitempty"`
	Miss   *Miss   `json:"miss,omitempty"`
}

// Name is what logs and reasons call the fault.
func (s Slot) Name() string {
	if s.Fault != nil {
		return "fault " + strconv.Itoa(s.Index)
	}
	return "kill " + strconv.Itoa(s.Index)
}

// Verb is the kind of fault as a test file has it.
func (s Slot) Verb() string {
	if s.Fault == nil {
		return step.FaultKill
	}
	return s.Fault.Injection().Kind
}

// What words a slot that has a victim.
func (s Slot) What() string {
	if s.Fault == nil {
		return "the " + s.Role + " " + s.Victim.Name
	}
	return result.Fault{Kind: s.Verb(), Role: s.Role, Target: s.Victim.Name}.What()
}

// Lasts is zero for a fault that is over at once.
func (s Slot) Lasts() step.Duration {
	if s.Fault == nil {
		return 0
	}
	return s.Fault.Injection().Lasts
}

// Schedule is the faults of a step so far. Slot n is due at Start + (n-1) × every.
type Schedule struct {
	Start time.Time `json:"start"`
	// Slots counts those that are over, Injected those that were not missed, and Heads those that hit the head.
	Slots    int `json:"ticks"`
	Injected int `json:"kills"`
	Heads    int `json:"heads"`
	// Excused counts the misses that were the infrastructure's, and ExcusedHeads
	// those of them that were to hit the head.
	Excused      int `json:"excused"`
	ExcusedHeads int `json:"excused_heads"`

	// Open are the faults that the cluster has not yet recovered from.
	Open       []int                `json:"open"`
	Recoveries []float64            `json:"recoveries"`
	Faults     []result.Fault       `json:"faults"`
	Missed     []result.MissedFault `json:"missed"`

	// Earlier are the segments of earlier attempts, which the figures above include.
	Earlier []result.Segment `json:"earlier,omitempty"`
}

// Victim is what a fault hits: one pod or process, and not its replacement of the same name.
type Victim struct {
	Namespace string `json:"namespace" policy:"namespace"`
	Name      string `json:"name"`
	UID       string `json:"uid"`
	Node      string `json:"node,omitempty"`
	IP        string `json:"ip,omitempty"`
	// Role, NodeID, PID and Actor describe the target of a chaos step. Its UID is its pid with its start time.
	Role   string `json:"role,omitempty"`
	NodeID string `json:"node_id,omitempty"`
	PID    int    `json:"pid,omitempty"`
	Actor  string `json:"actor,omitempty"`
	// Part is set for the head, and for the Redis that longhaul made.
	Part string `json:"part,omitempty"`
	// Peers is how many pods of the step's selector were ready, with the victim.
	Peers int `json:"peers,omitempty"`
}

// Miss is why a fault did not happen.
type Miss struct {
	Reason string `json:"reason"`
	// Infra says that the state of the cluster under test was not the cause.
	Infra bool `json:"infra,omitempty"`
}

// SlotOutcome has a Fault, or else a Missed.
type SlotOutcome struct {
	Fault  *result.Fault       `json:"fault,omitempty"`
	Missed *result.MissedFault `json:"missed,omitempty"`
	Infra  bool                `json:"infra,omitempty"`
}

// RecoveryInput asks for the recoveries from the faults in Open. The answer comes
// with the first of them, or empty at Until if that is set.
type RecoveryInput struct {
	Call[FaultConfig]
	Open  []int     `json:"open"`
	Until time.Time `json:"until,omitzero"`
}

// Recovery is how the wait after a fault ended. With a Code, the cluster did not recover.
type Recovery struct {
	Index  int     `json:"index"`
	AfterS float64 `json:"after_s"`
	Code   int     `json:"code,omitempty"`
	Reason string  `json:"reason,omitempty"`
	// Untimed says that nobody was looking when it recovered, so AfterS is an upper bound.
	Untimed bool `json:"untimed,omitempty"`
	// RevertedAt is when a lasting fault ended.
	RevertedAt time.Time `json:"reverted_at,omitzero"`
}

// FaultsInput names the steps whose faults are wanted, and the loads that saw them.
type FaultsInput struct {
	Env   step.Env `json:"env"`
	Steps []string `json:"steps" policy:"step"`
	Loads []string `json:"loads" policy:"step"`
	// Skipped is, by step, how many slots earlier attempts have dealt with.
	Skipped map[string]int `json:"skipped,omitempty"`
}

// Faults are those of a run, as many as a record holds.
type Faults struct {
	Faults  []result.Fault       `json:"faults"`
	Missed  []result.MissedFault `json:"missed_faults,omitempty"`
	Omitted int                  `json:"faults_omitted,omitempty"`
}

// Latest keeps a record, at about 300 bytes a fault, within Temporal's payload limit.
func (f Faults) Latest() Faults {
	const recorded = 1000
	faults, missed := max(len(f.Faults)-recorded, 0), max(len(f.Missed)-recorded, 0)
	return Faults{Faults: f.Faults[faults:], Missed: f.Missed[missed:], Omitted: f.Omitted + faults + missed}
}
