package protocol

import (
	"encoding/json"
	"strings"
	"time"

	"github.com/longhaul-tests/longhaul/internal/load/tool"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// Activity ties an activity's name to its input and output types, so that
// caller and implementation cannot drift apart.
type Activity[In, Out any] struct{ Name string }

// None is the output of an activity that has none.
type None struct{}

// Activities that any worker can run.
var (
	Resolve    = Activity[Request, Resolved]{"longhaul.Resolve"}
	ClaimGroup = Activity[GroupInput, Resolved]{"longhaul.ClaimGroup"}
	// SaveElsewhere is SaveRecord for a run whose machine is gone.
	SaveElsewhere = Activity[SaveInput, None]{"longhaul.store.SaveElsewhere"}
	Judge         = Activity[JudgeInput, []result.Gate]{"longhaul.Judge"}
	JudgeTrial    = Activity[CapacityTrial, result.Trial]{"longhaul.JudgeTrial"}
)

// Activities of the run's machine.
var (
	Prepare    = Activity[PrepareInput, map[string]string]{"longhaul.machine.Prepare"}
	Ping       = Activity[None, None]{"longhaul.machine.Ping"}
	Hold       = Activity[step.Env, None]{"longhaul.machine.Hold"}
	Absence    = Activity[AbsenceInput, time.Duration]{"longhaul.machine.Absence"}
	Examine    = Activity[step.Env, ClusterEnd]{"longhaul.machine.Examine"}
	Keep       = Activity[KeepInput, KeepOutcome]{"longhaul.machine.Keep"}
	CleanUp    = Activity[step.Env, ClusterEnd]{"longhaul.machine.CleanUp"}
	SaveRecord = Activity[SaveInput, None]{"longhaul.store.SaveRecord"}

	StartCluster = Activity[ClusterInput, ClusterInfo]{"longhaul.ray.StartCluster"}
	WatchCluster = Activity[step.Env, None]{"longhaul.ray.WatchCluster"}
	StopCluster  = Activity[step.Env, ClusterEnd]{"longhaul.ray.StopCluster"}
	WaitNodes    = Activity[Call[step.WaitNodes], Waited]{"longhaul.ray.WaitNodes"}
	WaitReplicas = Activity[Call[step.WaitReplicas], Waited]{"longhaul.ray.WaitReplicas"}
	Serve        = Activity[Call[step.Serve], Waited]{"longhaul.ray.Serve"}

	Check       = Activity[Call[step.Check], step.Output]{"longhaul.load.Check"}
	WarmUp      = Activity[Call[step.WarmUp], step.Output]{"longhaul.load.WarmUp"}
	CollectLoad = Activity[CollectInput, Collected]{"longhaul.load.Collect"}
	StopLoad    = Activity[StopInput, None]{"longhaul.load.Stop"}

	RunCommand  = Activity[Call[step.Command], step.Output]{"longhaul.command.Run"}
	StopCommand = Activity[StopInput, None]{"longhaul.command.Stop"}
)

// Resolved is a stored plan, and the machine that it will run on.
type Resolved struct {
	Plan Plan     `json:"plan"`
	Env  step.Env `json:"env"`
	// Link tells a person where the results are.
	Link string `json:"link"`
	// ReportLink and LogsLink do the same for the HTML report and the logs. UILink is the
	// run's page in the Temporal UI, if the worker knows that address.
	ReportLink string `json:"report_link,omitempty"`
	LogsLink   string `json:"logs_link,omitempty"`
	UILink     string `json:"ui_link,omitempty"`
	// Attributes are the search attributes that the server has.
	Attributes []string `json:"attributes,omitempty"`

	// Start is the record that a later attempt begins with, and Resumed has its steps
	// that go on from where they were cut.
	Start   *result.Record     `json:"start,omitempty"`
	Resumed map[string]Resumed `json:"resumed,omitempty"`
	// Previous is set in a retry of a suite or a bisect.
	Previous *result.Record `json:"previous,omitempty"`
	// Passed is the record of a run that needs no retry. Nothing was stored or made for it.
	Passed *result.Record `json:"passed,omitempty"`
}

// GroupInput asks for the id of a suite or a bisect in the store.
type GroupInput struct {
	Request Request `json:"request"`
	Plan    Plan    `json:"plan"`
}

// StoredPlan is the content of plan.json. The execution that writes it owns the run's id.
type StoredPlan struct {
	Execution string `json:"execution"`
	Resolved
}

// JudgeInput is what gates are evaluated over.
type JudgeInput struct {
	Gates  []string       `json:"gates"`
	Guards []Guard        `json:"guards"`
	Params map[string]any `json:"params"`
	Steps  []result.Step  `json:"steps"`
	// Unfinished says that the run cannot pass anyway, so that figures may be missing.
	Unfinished bool `json:"unfinished,omitempty"`
}

// CapacityTrial is a trial of a `capacity` step that has its rate and metrics.
type CapacityTrial struct {
	Config step.Capacity `json:"config"`
	Trial  result.Trial  `json:"trial"`
}

// PrepareInput asks for the run's files and tools to be put in place.
type PrepareInput struct {
	Env   step.Env `json:"env"`
	Tools []string `json:"tools,omitempty"`
}

// AbsenceInput asks for how long a run has had no worker on its machine.
type AbsenceInput struct {
	Env   step.Env  `json:"env"`
	Since time.Time `json:"since"`
}

// SaveInput is one revision of result.json.
type SaveInput struct {
	Env    step.Env      `json:"env"`
	Record result.Record `json:"record"`
	// Superseded says that another attempt follows, so that this verdict is not the run's.
	Superseded bool `json:"superseded,omitempty"`
}

// ClusterInput asks for a cluster.
type ClusterInput struct {
	Env     step.Env `json:"env"`
	Cluster Cluster  `json:"cluster"`
}

// ClusterInfo describes a cluster that is up.
type ClusterInfo struct {
	DashboardURL string            `json:"dashboard_url"`
	ServeURL     string            `json:"serve_url"`
	Environment  map[string]string `json:"environment"`
}

// ClusterEnd has a Code and a Reason if the cluster, or what a command had left running,
// was lost before it was stopped.
type ClusterEnd struct {
	// Left says what could not be removed.
	Left   string `json:"left,omitempty"`
	Code   int    `json:"code,omitempty"`
	Reason string `json:"reason,omitempty"`
	// Absent comes from CleanUp: the time for which the attempt had no worker.
	Absent time.Duration `json:"absent,omitempty"`
}

// And joins the ends of two parts of a run's cluster. The first death stands.
func (e ClusterEnd) And(other ClusterEnd) ClusterEnd {
	if e.Left = strings.Trim(e.Left+"; "+other.Left, "; "); e.Code == 0 {
		e.Code, e.Reason = other.Code, other.Reason
	}
	return e
}

// Note adds to what is left, unless err is nil. What may be empty.
func (e *ClusterEnd) Note(what string, err error) {
	if _, reason := verdict.Of(err); err != nil {
		*e = e.And(ClusterEnd{Left: strings.TrimPrefix(what+": "+reason, ": ")})
	}
}

// Call is the input of an activity that does the work of one step.
type Call[C any] struct {
	Env     step.Env      `json:"env"`
	StepID  string        `json:"step_id" policy:"step"`
	Timeout step.Duration `json:"timeout,omitempty"`
	Config  C             `json:"config"`
}

// Waited is the end of a wait, or where it stood when it was cancelled.
type Waited struct {
	Output step.Output `json:"output"`
	// Lacking says what had not happened yet. It is empty if the wait is over.
	Lacking string `json:"lacking,omitempty"`
	// Code is, beside Lacking, the exit code of a timeout, if its cause lies outside Ray.
	Code int `json:"code,omitempty"`
	// Since is, beside Lacking, when this attempt at the wait began.
	Since time.Time `json:"since,omitzero"`
}

// CollectInput asks for chunk number Chunk, from 1, of a load's samples.
type CollectInput struct {
	Call[step.Load]
	Chunk int `json:"chunk"`
}

// Collected is a load's figures up to the end of a chunk.
type Collected struct {
	Output step.Output `json:"output"`
	// Ended says that no chunk follows.
	Ended bool `json:"ended,omitempty"`
	// Complete says that the load ran for its whole duration.
	Complete bool `json:"complete,omitempty"`
	// Code and Reason are set once the load cannot pass.
	Code   int    `json:"code,omitempty"`
	Reason string `json:"reason,omitempty"`
}

// StopInput asks a step's process to end. After Grace it is killed.
type StopInput struct {
	Env    step.Env      `json:"env"`
	StepID string        `json:"step_id" policy:"step"`
	Grace  time.Duration `json:"grace"`
	// At is when it should have ended, if that is known.
	At time.Time `json:"at,omitzero"`
}

// CommandGrace is the time that a command has between SIGTERM and SIGKILL.
const CommandGrace = 10 * time.Second

// FinishGrace is enough for every request in flight, and for a tool's report.
func FinishGrace(config step.Load) time.Duration { return config.Drain() + time.Minute }

// AbortGrace is the grace of a load that is cancelled or has failed. A tool cannot
// be cut short if its figures come at its end.
func AbortGrace(config step.Load) time.Duration {
	if tool.Named(config.Tool).ReportsAfterDrain {
		return FinishGrace(config)
	}
	return 2 * time.Second
}

// WorkerKilled is the type of the error with which a worker hands back the activity of
// one that was killed. Like a time-out, it reaches the workflow only after a cancel.
const WorkerKilled = "longhaul.worker_killed"

// Activities of an attached cluster, and of the steps that run Ray jobs.
var (
	Attach = Activity[ClusterInput, ClusterInfo]{"longhaul.ray.Attach"}
	Leave  = Activity[ClusterInput, ClusterEnd]{"longhaul.ray.Leave"}

	Scale     = Activity[Call[ScaleGoal], Waited]{"longhaul.ray.Scale"}
	RunActors = Activity[Call[ActorsRound], Waited]{"longhaul.ray.RunActors"}
	CoolDown  = Activity[Call[ActorsRound], None]{"longhaul.ray.CoolDown"}
	FollowJob = Activity[FollowInput, Followed]{"longhaul.ray.FollowJob"}
	StopJob   = Activity[StopInput, None]{"longhaul.ray.StopJob"}
)

// ScaleGoal is a size to grow to.
type ScaleGoal struct {
	step.Scale
	// BesideHead adds the head's CPUs to the goal, on a cluster that may be scaled.
	BesideHead bool `json:"beside_head,omitempty"`
}

// ActorsRound is one count of an actors step.
type ActorsRound struct {
	step.Actors
	Count int `json:"count"`
}

// FollowInput asks for a job's output once it differs from the one whose digest is Seen.
type FollowInput struct {
	Call[step.Job]
	Seen string `json:"seen,omitempty"`
}

// Followed is a job's output so far.
type Followed struct {
	Output step.Output `json:"output"`
	Digest string      `json:"digest"`
	Ended  bool        `json:"ended,omitempty"`
	// Stopped says that it ended because the run asked it to.
	Stopped bool `json:"stopped,omitempty"`
	// Unheard says that nothing is known of how it stood then.
	Unheard bool `json:"unheard,omitempty"`
	// Unreachable is how the way to the cluster was lost, if that is why.
	Unreachable string `json:"unreachable,omitempty"`
}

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
