package workflows

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/longhaul-tests/longhaul/internal/protocol"
)

// summaries say in the Temporal UI what an activity does, where its name does not.
var summaries = map[string]string{
	protocol.Resolve.Name:           "Read the test, and check the store",
	protocol.ClaimGroup.Name:        "Take the id in the store",
	protocol.ExtendPlan.Name:        "Read the step that was sent",
	protocol.Judge.Name:             "Judge the gates",
	protocol.JudgeTrial.Name:        "Judge the trial",
	protocol.Prepare.Name:           "Ready the machine and its tools",
	protocol.Ping.Name:              "See whether the machine is back",
	protocol.Hold.Name:              "Look after the run on its machine",
	protocol.Keep.Name:              "Leave the cluster for inspection",
	protocol.Absence.Name:           "Ask for how long the run had no worker",
	protocol.Examine.Name:           "Look whether what the commands left running was lost",
	protocol.CleanUp.Name:           "End the run's processes, and remove its files",
	protocol.SaveElsewhere.Name:     "Save the verdict from another machine",
	protocol.Attach.Name:            "Reach the running cluster",
	protocol.Leave.Name:             "Take the run's jobs and apps off the cluster",
	protocol.WaitReplicas.Name:      "Wait for the replicas",
	protocol.WaitNodes.Name:         "Wait for the nodes",
	protocol.Serve.Name:             "Deploy, and wait for every replica",
	protocol.Scale.Name:             "Grow the cluster",
	protocol.CoolDown.Name:          "Wait until the actors are gone",
	protocol.Check.Name:             "Send one request, and check the reply",
	protocol.StopLoad.Name:          "Stop the load",
	protocol.RunCommand.Name:        "Run the command",
	protocol.StopCommand.Name:       "Stop the command",
	protocol.PrepareKubernetes.Name: "Check Kubernetes, and pull the images",
	protocol.CleanUpKubernetes.Name: "Remove the run's objects from Kubernetes",
	protocol.AwaitLoads.Name:        "Wait until the load is being measured",
	protocol.AwaitRecovery.Name:     "Wait until the cluster is whole again",
	protocol.CollectFaults.Name:     "Work out what each fault cost",
	protocol.RevertFaults.Name:      "End the faults that still last",
	protocol.Upgrade.Name:           "Roll out the version, and wait for the end",
	protocol.StartMonitor.Name:      "Start to watch the inside of the cluster",
	protocol.NoteSteps.Name:         "Tell the monitor which steps run",
	protocol.AwaitFinding.Name:      "Wait for the monitor to find something",
	protocol.StopMonitor.Name:       "Examine the cluster, and save the evidence",
	protocol.Sweep.Name:             "Remove what closed runs have left",
}

var capital = regexp.MustCompile(`\B[A-Z]`)

func summaryOf(activity string, in any) string {
	switch in := in.(type) {
	case protocol.SaveInput:
		if in.Record.ExitCode == nil {
			return "Save the result so far"
		}
		return "Save the verdict: " + string(in.Record.Status)
	case protocol.CollectInput:
		return fmt.Sprintf("Collect part %d of the load's figures", in.Chunk)
	case protocol.Slot:
		switch {
		case in.Fault != nil && in.Victim != nil:
			return fmt.Sprintf("Fault %d: %s", in.Index, in.What())
		case in.Fault != nil:
			return fmt.Sprintf("Fault %d: choose a %s to %s", in.Index, in.Role, in.Verb())
		case in.Victim != nil:
			return fmt.Sprintf("Kill %d: delete the %s %s", in.Index, in.Role, in.Victim.Name)
		case in.Miss != nil:
			return fmt.Sprintf("Kill %d: record the miss", in.Index)
		}
		return fmt.Sprintf("Kill %d: choose a %s", in.Index, in.Role)
	}
	words := capital.ReplaceAllStringFunc(activity[strings.LastIndex(activity, ".")+1:], func(letter string) string { return " " + strings.ToLower(letter) })
	return cmp.Or(summaries[activity], words)
}

// pause is a timer that says what it is for. It makes none for a time that has passed.
func pause(ctx workflow.Context, d time.Duration, summary string) error {
	return workflow.NewTimerWithOptions(ctx, max(d, 0), workflow.TimerOptions{Summary: summary}).Get(ctx, nil)
}

// awaitFor is workflow.AwaitWithTimeout with a summary.
func awaitFor(ctx workflow.Context, d time.Duration, summary string, condition func() bool) (bool, error) {
	return workflow.AwaitWithOptions(ctx, workflow.AwaitOptions{Timeout: d, TimerOptions: workflow.TimerOptions{Summary: summary}}, condition)
}
