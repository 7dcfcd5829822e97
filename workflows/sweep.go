package workflows

import (
	"slices"
	"strings"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
)

// sweep removes what closed runs have left: first on any machine, and then on each that such a run was on.
func sweep(ctx workflow.Context, req protocol.SweepRequest) (protocol.Swept, error) {
	all, err := call(ctx, protocol.Sweep, req, activityOpts{attempt: time.Hour})
	if err != nil {
		return all, verdict.Bare(err)
	}
	for _, queue := range all.Machines {
		swept, err := call(ctx, protocol.Sweep, req, activityOpts{queue: queue, attempt: time.Hour, impatient: true})
		// A machine that is gone has taken its processes along, and its objects were found above.
		if _, reason := verdict.Of(err); verdict.MachineGone.Is(err) {
			all.Unreached = append(all.Unreached, queue)
		} else if err != nil {
			swept.Problems = []string{queue + ": " + reason}
		}
		all.Items = appendNew(all.Items, swept.Items)
		all.Problems = appendNew(all.Problems, swept.Problems)
	}
	all.Machines = nil
	if len(all.Problems) > 0 {
		return all, verdict.New(result.ExitInfra, strings.Join(all.Problems, "; "), all)
	}
	return all, nil
}

func appendNew[T comparable](list, more []T) []T {
	return append(list, slices.DeleteFunc(more, func(item T) bool { return slices.Contains(list, item) })...)
}
