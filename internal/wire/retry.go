package wire

import "github.com/longhaul-tests/longhaul/result"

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
