package protocol

import (
	"encoding/json"

	"github.com/longhaul-tests/longhaul/result"
)

// ReadRecord gives the record in the memo of a run, for a team's workflow whose child
// did not pass. Any worker can run it.
var ReadRecord = Activity[Execution, result.Record]{"longhaul.ReadRecord"}

// Execution names one execution of a workflow.
type Execution struct {
	WorkflowID string `json:"workflow_id"`
	RunID      string `json:"run_id"`
}

// OwnActivity is an activity of a team's own kind of step, whose workflow has the name given.
func OwnActivity(stepWorkflow, name string) Activity[Call[json.RawMessage], json.RawMessage] {
	return Activity[Call[json.RawMessage], json.RawMessage]{stepWorkflow + "." + name}
}
