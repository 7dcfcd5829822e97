package worker

import (
	"context"
	"encoding/json"

	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// registerKinds adds the activities of a team's own kinds of step. They all run on
// the run's machine, where its files are.
func registerKinds(own machine.Registry, h machine.Host, kinds *step.Registry) {
	for _, kind := range kinds.Kinds() {
		for _, activity := range kind.Activities() {
			machine.Register(own, protocol.OwnActivity(protocol.StepWorkflowPrefix+kind.Name(), activity.Name()),
				func(ctx context.Context, in protocol.Call[json.RawMessage]) (json.RawMessage, error) {
					if err := h.Policy.PermitInput(kind); err != nil {
						return nil, err
					}
					out, err := activity.Run(ctx, in.Env, in.Config)
					if err == nil {
						return json.Marshal(out)
					}
					// Only the kind's author knows whom to blame: a missing file, say, is no infrastructure error here.
					code, reason := result.ExitError, err.Error()
					if verdict.Has(err) {
						code, reason = verdict.Of(err)
					}
					if sofar, ok := out.(step.Output); ok {
						return nil, verdict.New(code, reason, sofar)
					}
					return nil, verdict.New(code, reason)
				})
		}
	}
}
