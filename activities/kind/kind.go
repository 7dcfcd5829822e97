// Package kind runs the activities that a kind of step brings along, and is their [step.Host].
package kind

import (
	"cmp"
	"context"
	"encoding/json"

	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// Register adds them to a machine's worker, since the run's files are there.
func Register(own machine.Registry, h machine.Host, kinds *step.Registry) {
	for _, kind := range kinds.Kinds() {
		for _, activity := range kind.Activities() {
			name := protocol.OwnActivity(protocol.StepWorkflowPrefix+kind.Name(), activity.Name())
			machine.Register(own, name, func(ctx context.Context, in protocol.Call[json.RawMessage]) (json.RawMessage, error) {
				if err := h.Policy.PermitInput(kind); err != nil {
					return nil, err
				}
				return run(ctx, h, activity, in)
			})
		}
	}
}

func run(ctx context.Context, h machine.Host, activity step.AnyActivity, in protocol.Call[json.RawMessage]) (json.RawMessage, error) {
	host, err := openHost(ctx, h, in)
	if err != nil {
		return nil, err
	}
	defer host.stop()
	out, err := activity.Run(step.WithHost(ctx, host), in.Env, in.Config)
	err = cmp.Or(err, host.close(context.WithoutCancel(ctx)))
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
}
