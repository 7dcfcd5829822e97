package protocol

import (
	"strconv"

	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// MaxSteps keeps the history of a run, which grows with each step, within Temporal's limits.
const MaxSteps = 200

// Session is a run whose steps come one by one from its parent workflow, until a FinishSignal.
type Session struct {
	// Steps are those that have been taken so far, each as it would stand in a test file.
	Steps []string `json:"steps,omitempty"`
}

// StepSignal carries a StepCall to a session.
const StepSignal = "longhaul.step"

// StepCall asks for one step. Number counts a session's calls from 1.
type StepCall struct {
	Number int    `json:"number"`
	Step   string `json:"step"`
}

// ReplySignal names the signal that carries a StepReply to the parent. The number 0 says that the cluster is up.
func ReplySignal(runID string, number int) string {
	return "longhaul.reply." + strconv.Itoa(number) + "." + runID
}

// StepReply has a Code and a Reason unless the step and its default gates have passed.
type StepReply struct {
	Step   result.Step `json:"step"`
	Code   int         `json:"code,omitempty"`
	Reason string      `json:"reason,omitempty"`
}

// ExtendPlan checks the latest step of a session, on the run's machine.
var ExtendPlan = Activity[ExtendInput, Extension]{"longhaul.ExtendPlan"}

// ExtendInput has that step in its Request's Session.
type ExtendInput struct {
	Env     step.Env `json:"env"`
	Request Request  `json:"request"`
}

// Extension is what the step adds to the plan.
type Extension struct {
	Step   Step     `json:"step"`
	Guards []Guard  `json:"guards,omitempty"`
	Tools  []string `json:"tools,omitempty"`
}
