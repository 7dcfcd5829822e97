package cluster

import (
	"context"
	"errors"
	"time"

	"github.com/longhaul-tests/longhaul/internal/fault"
	"github.com/longhaul-tests/longhaul/internal/protocol"
)

// Breakable is a cluster whose processes a fault can reach.
type Breakable interface {
	// Shell runs a script with sh where a victim is: on its node, or beside Redis. The script
	// finds in $marks a folder that lasts as long as that place. It may give ErrNodeGone.
	Shell(ctx context.Context, stepID string, at protocol.Victim, script string) (Printed, error)
	// Expect comes before a fault on a node, the GCS or Redis. While that fault is open,
	// the end of its victim is no death of the cluster.
	Expect(context.Context, protocol.Victim, fault.Folder) error
	// Mend is called at each look after a fault. It has a victim that was killed replaced, and
	// says what the cluster's platform still lacks. An error says that this cannot be seen.
	Mend(ctx context.Context, f fault.Folder, killed bool) (Lack, error)
}

// ErrNodeGone says that there is no such place any more.
var ErrNodeGone = errors.New("its node is gone")

// Printed is a script's output.
type Printed struct {
	Text string
	// At is when the script ran, which may be seconds after the call.
	At time.Time
}

// Lack is empty if nothing is lacking.
type Lack struct {
	Reason string
	// Infra says that Ray cannot mend it.
	Infra bool
}
