package workflows

import (
	"encoding/json"

	"go.temporal.io/sdk/workflow"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
)

func (h *handle) CallActivity(ctx workflow.Context, name string, in, out any) error {
	input, err := json.Marshal(in)
	if err != nil {
		return verdict.Newf(result.ExitError, "the input of the activity %s cannot be written as JSON: %v", name, err)
	}
	output, err := callStep(ctx, h, protocol.OwnActivity(h.name, name), json.RawMessage(input))
	if err != nil || len(output) == 0 {
		return err
	}
	// The checker follows reflection into the runtime's allocator. Decoding is deterministic.
	//workflowcheck:ignore
	return json.Unmarshal(output, out)
}
