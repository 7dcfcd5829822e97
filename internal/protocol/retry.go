package protocol

import (
	"cmp"
	"encoding/json"
	"time"

	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// MostInfraRetries keeps the attempts of one workflow within its history.
const MostInfraRetries = 10

// Retry asks for a run's next attempt, or for its first if it has had none.
type Retry struct {
	// From names a step from which everything runs again.
	From string `json:"from,omitempty"`
	// Previous is the attempt before, for a worker whose store does not have it.
	Previous *result.Record `json:"previous,omitempty"`
	// Machine is the queue of that attempt's machine, which is tried first.
	Machine string `json:"machine,omitempty"`
	// Reset says that Temporal put the run back to where Previous stands, or with none to its start.
	Reset bool `json:"reset,omitempty"`
}

// DefaultPatience is how long a machine's queue may go unpolled.
const DefaultPatience = 10 * time.Minute

// LongestStoreWait bounds a worker's setting for how long the end of a run waits for its store.
const LongestStoreWait = 24 * time.Hour

// PatienceOf gives a run's.
func PatienceOf(env step.Env) time.Duration { return cmp.Or(env.Patience.Std(), DefaultPatience) }

// Resumed replaces the input of a step that goes on after a retry.
type Resumed struct {
	Config json.RawMessage `json:"config"`
	// Schedule is set for kills.
	Schedule *Schedule `json:"schedule,omitempty"`
}

// KeepInput asks for a run's cluster to be left for a time.
type KeepInput struct {
	Env step.Env      `json:"env"`
	For step.Duration `json:"for"`
	// Ready are the set-up steps that have passed on it.
	Ready []string `json:"ready"`
}

// KeepOutcome is the cluster that was left, and whether it had died.
type KeepOutcome struct {
	Kept result.Kept `json:"kept"`
	End  ClusterEnd  `json:"end"`
}

// Fitted gives a request that Temporal takes. If it leaves out the previous record, the
// worker finds that in the store.
func (r Request) Fitted() Request {
	const largest = 1900 << 10
	if encoded, _ := json.Marshal(r); len(encoded) > largest && r.Retry != nil {
		slim := *r.Retry
		slim.Previous, r.Retry = nil, &slim
	}
	return r
}
