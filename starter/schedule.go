package starter

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	commonpb "go.temporal.io/api/common/v1"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/longhaul-tests/longhaul/internal/base/markdown"
	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

const (
	// catchUp is how late a run may start after an outage of Temporal. Of several that
	// are due then, the first starts and the others overlap with it, so they are dropped.
	catchUp = time.Hour
	// memoWhen keeps a schedule's times as they were typed, since Temporal rewrites a cron line.
	memoWhen = "schedule"
)

var scheduleName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,79}$`)

// Schedule says what to start, and when. A run never starts while the one before is open.
type Schedule struct {
	// Name, followed by the time, is the id of each run.
	Name string
	// Test is a test or a suite, with its files as they are now. Without one, the schedule sweeps.
	Test *Prepared
	// Cron, in TimeZone or else UTC, or Every gives the times.
	Cron, TimeZone string
	Every          time.Duration
	Paused         bool
	// Replace lets it take the place of a schedule of that name, which stays paused if it was.
	Replace bool
}

// ScheduleStatus is what Temporal knows of a schedule.
type ScheduleStatus struct {
	Name string `json:"name"`
	// Test names the test or suite, or is "sweep".
	Test   string    `json:"test"`
	When   string    `json:"when"`
	Paused bool      `json:"paused"`
	Next   time.Time `json:"next,omitzero"`
	// Runs counts the starts. Skipped counts the times that were dropped, for an overlap or an outage.
	Runs    int `json:"runs"`
	Skipped int `json:"skipped"`
	// LastRun is the id of the latest run.
	LastRun string `json:"last_run,omitempty"`
}

// AddSchedule makes a Temporal Schedule.
func (s Starter) AddSchedule(ctx context.Context, schedule Schedule) error {
	if !scheduleName.MatchString(schedule.Name) {
		return verdict.Newf(result.ExitUsage, "%q cannot name a schedule: use up to 80 letters, digits, dots, underscores and hyphens", schedule.Name)
	}
	spec, when, err := schedule.times()
	if err == nil && schedule.Test != nil {
		err = s.upload(ctx, schedule.Test)
	}
	if err != nil {
		return err
	}
	action := schedule.action(cmp.Or(s.TaskQueue, protocol.DefaultTaskQueue), when)
	policy := client.SchedulePolicies{Overlap: enumspb.SCHEDULE_OVERLAP_POLICY_SKIP, CatchupWindow: catchUp}
	_, err = s.Client.ScheduleClient().Create(ctx, client.ScheduleOptions{
		ID: schedule.Name, Spec: spec, Action: action, Paused: schedule.Paused, Overlap: policy.Overlap, CatchupWindow: policy.CatchupWindow,
	})
	if errors.Is(err, temporal.ErrScheduleAlreadyRunning) {
		if !schedule.Replace {
			return verdict.Newf(result.ExitUsage, "the schedule %s exists: replace it, or choose another name", schedule.Name)
		}
		err = s.steer(ctx, schedule.Name, func(h client.ScheduleHandle) error {
			return h.Update(ctx, client.ScheduleUpdateOptions{DoUpdate: func(old client.ScheduleUpdateInput) (*client.ScheduleUpdate, error) {
				state := old.Description.Schedule.State
				state.Paused = state.Paused || schedule.Paused
				return &client.ScheduleUpdate{Schedule: &client.Schedule{Action: action, Spec: &spec, Policy: &policy, State: state}}, nil
			}})
		})
	}
	if refused, ok := errors.AsType[*serviceerror.InvalidArgument](err); ok {
		return verdict.Newf(result.ExitUsage, "Temporal refuses the schedule (%s): %s", when, refused.Message)
	}
	return err
}

func (s Schedule) times() (spec client.ScheduleSpec, when string, err error) {
	switch {
	case (s.Cron == "") == (s.Every == 0):
		return spec, "", verdict.New(result.ExitUsage, "a schedule needs either a cron line or an interval")
	case s.Cron != "":
		return client.ScheduleSpec{CronExpressions: []string{s.Cron}, TimeZoneName: s.TimeZone}, strings.TrimSpace(s.Cron + " " + s.TimeZone), nil
	case s.TimeZone != "":
		return spec, "", verdict.New(result.ExitUsage, "a time zone applies only to a cron line, not to an interval")
	case s.Every < time.Second || s.Every%time.Second != 0:
		return spec, "", verdict.New(result.ExitUsage, "an interval must be a whole number of seconds")
	default:
		return client.ScheduleSpec{Intervals: []client.ScheduleIntervalSpec{{Every: s.Every}}}, "every " + step.Duration(s.Every).String(), nil
	}
}

func (s Schedule) action(queue, when string) *client.ScheduleWorkflowAction {
	action := &client.ScheduleWorkflowAction{ID: s.Name, TaskQueue: queue, Workflow: protocol.SweepWorkflow, Args: []any{protocol.SweepRequest{}}, StaticSummary: "sweep"}
	if s.Test != nil {
		request := s.Test.request
		request.Labels = map[string]string{"schedule": s.Name}
		maps.Copy(request.Labels, s.Test.request.Labels)
		action.Workflow, action.Args, action.StaticSummary = protocol.WorkflowOf(s.Test.plan.Kind), []any{request}, s.Test.plan.Test
	}
	action.Memo = map[string]any{protocol.MemoTest: action.StaticSummary, memoWhen: when}
	action.StaticSummary = markdown.Text(action.StaticSummary)
	return action
}

// Schedules lists those that start one of longhaul's workflows, by name. A new one
// may take a moment to appear.
func (s Starter) Schedules(ctx context.Context) ([]ScheduleStatus, error) {
	schedules := []ScheduleStatus{}
	entries, err := s.Client.ScheduleClient().List(ctx, client.ScheduleListOptions{})
	for err == nil && entries.HasNext() {
		var entry *client.ScheduleListEntry
		if entry, err = entries.Next(); err != nil {
			break
		}
		// The listing lags, so the schedule itself is asked.
		status, describeErr := s.Schedule(ctx, entry.ID)
		if describeErr == nil {
			schedules = append(schedules, status)
		} else if !verdict.Has(describeErr) {
			err = describeErr
		}
	}
	slices.SortFunc(schedules, func(a, b ScheduleStatus) int { return strings.Compare(a.Name, b.Name) })
	return schedules, err
}

// Schedule describes one schedule. Like the methods that change one, it refuses
// a schedule that does not start one of longhaul's workflows.
func (s Starter) Schedule(ctx context.Context, name string) (ScheduleStatus, error) {
	description, err := s.Client.ScheduleClient().GetHandle(ctx, name).Describe(ctx)
	if errors.Is(notFound(err), ErrNotFound) {
		return ScheduleStatus{}, verdict.Newf(result.ExitUsage, "there is no schedule %s", name)
	} else if err != nil {
		return ScheduleStatus{}, err
	}
	action, _ := description.Schedule.Action.(*client.ScheduleWorkflowAction)
	workflow, _ := cmp.Or(action, &client.ScheduleWorkflowAction{}).Workflow.(string)
	if !strings.HasPrefix(workflow, "longhaul.") {
		return ScheduleStatus{}, verdict.Newf(result.ExitUsage, "the schedule %s is not longhaul's: it starts %s", name, workflow)
	}
	info := description.Info
	status := ScheduleStatus{
		Name: name, Test: workflow, Paused: description.Schedule.State.Paused,
		Runs: info.NumActions, Skipped: info.NumActionsSkippedOverlap + info.NumActionsMissedCatchupWindow,
	}
	for key, into := range map[string]*string{memoWhen: &status.When, protocol.MemoTest: &status.Test} {
		if payload, ok := action.Memo[key].(*commonpb.Payload); ok {
			_ = s.converter().FromPayload(payload, into) // The listing does without.
		}
	}
	if len(info.NextActionTimes) > 0 && !status.Paused {
		status.Next = info.NextActionTimes[0]
	}
	for _, started := range info.RecentActions {
		if run := started.StartWorkflowResult; run != nil {
			status.LastRun = run.WorkflowID
		}
	}
	return status, nil
}

func (s Starter) steer(ctx context.Context, name string, act func(client.ScheduleHandle) error) error {
	if _, err := s.Schedule(ctx, name); err != nil {
		return err
	}
	return act(s.Client.ScheduleClient().GetHandle(ctx, name))
}

// PauseSchedule stops a schedule's times from starting runs. An open run goes on.
func (s Starter) PauseSchedule(ctx context.Context, name string) error {
	return s.steer(ctx, name, func(h client.ScheduleHandle) error { return h.Pause(ctx, client.SchedulePauseOptions{}) })
}

// ResumeSchedule undoes a pause. The times that it missed are not made up for.
func (s Starter) ResumeSchedule(ctx context.Context, name string) error {
	return s.steer(ctx, name, func(h client.ScheduleHandle) error { return h.Unpause(ctx, client.ScheduleUnpauseOptions{}) })
}

// RemoveSchedule deletes a schedule. An open run goes on.
func (s Starter) RemoveSchedule(ctx context.Context, name string) error {
	return s.steer(ctx, name, func(h client.ScheduleHandle) error { return h.Delete(ctx) })
}

// TriggerSchedule starts a run now, even of a paused schedule, and gives its id. It fails
// if the schedule's last run is still open.
func (s Starter) TriggerSchedule(ctx context.Context, name string) (id string, err error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	before, err := s.Schedule(ctx, name)
	if err != nil {
		return "", err
	}
	options := client.ScheduleTriggerOptions{Overlap: enumspb.SCHEDULE_OVERLAP_POLICY_SKIP}
	if err := s.Client.ScheduleClient().GetHandle(ctx, name).Trigger(ctx, options); err != nil {
		return "", err
	}
	var now ScheduleStatus
	err = poll.Until(ctx, 100*time.Millisecond, func() (bool, error) {
		now, err = s.Schedule(ctx, name)
		return now.Runs > before.Runs || now.Skipped > before.Skipped, err
	})
	if err == nil && now.Runs == before.Runs {
		return "", verdict.Newf(result.ExitUsage, "the run %s is still open, and the runs of a schedule never overlap", now.LastRun)
	}
	return now.LastRun, err
}
