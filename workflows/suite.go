package workflows

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/longhaul-tests/longhaul/internal/base/text"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

const (
	// maxMemberReason keeps the record of a suite small. A run's own has its whole reason.
	maxMemberReason = 400
	// largeRequest is the size from which a run is started by itself: the commands of
	// one workflow task travel in one message, of at most 4 MiB.
	largeRequest = 16 << 10
)

// suiteRun is the state of the Suite workflow.
type suiteRun struct {
	*runState
	plan    protocol.SuitePlan
	running int
	// finishing is set by `longhaul finish`, and holds for the runs that begin later too.
	finishing bool
}

// suite runs each test of a suite as a child, whatever becomes of the others, and
// gives one verdict. A retry keeps those that have passed.
func suite(ctx workflow.Context, req protocol.Request) (result.Record, error) {
	plan, err := call(withoutCancel(ctx), protocol.PlanSuite, req, activityOpts{attempt: 5 * time.Minute})
	if err != nil {
		return refuse(ctx, req, err)
	}
	l, err := openGroup(ctx, req, plan.Plan)
	if err != nil {
		return refuse(ctx, req, err)
	}
	s := &suiteRun{runState: l, plan: plan}
	s.listMembers()
	workflow.Go(withoutCancel(ctx), s.passOnFinish)

	bounded, deadline, release := withDeadline(ctx, step.Env{}, s.record.StartedAt, plan.Plan.Timeout)
	deadline.queued = workflow.Now(ctx).Sub(s.record.StartedAt)
	s.runMembers(bounded)
	release()
	var cut error
	if ctx.Err() != nil {
		cut = verdict.New(result.ExitCancelled, "cancelled")
	} else if deadline.passed {
		// Only its runs know that they had no worker, and they say so too late to extend it.
		deadline.unseen = deadline.unseen || slices.ContainsFunc(s.record.Runs, func(m result.Member) bool {
			return m.NoWorkerS > 0 && m.EndedAt.After(s.record.StartedAt)
		})
		cut = deadline.failure(result.ExitTimeout, "the suite", "")
	}
	return s.end(ctx, suiteVerdict(deciders(ctx, s.record.Runs), cut))
}

func (s *suiteRun) listMembers() {
	for _, m := range s.plan.Members {
		member := result.Member{
			ID: protocol.MemberID(s.record.ID, m.Name), Name: m.Name, Test: m.Test, Team: m.Team, Size: m.Request.Size,
			Unstable: m.Unstable, Status: result.Pending,
		}
		if m.Unrunnable != "" {
			member.Status, member.ExitCode, member.Reason = result.Skipped, new(result.ExitInvalidInput), text.Clip("it cannot run: "+m.Unrunnable, maxMemberReason)
		} else if s.previous != nil {
			if i := slices.IndexFunc(s.previous.Runs, func(r result.Member) bool { return r.ID == member.ID && r.Status == result.Passed }); i >= 0 {
				member = s.previous.Runs[i]
			}
		}
		s.record.Runs = append(s.record.Runs, member)
	}
	s.showMembers()
}

// runMembers starts them in the order of the file, and returns once each that began has cleaned up.
func (s *suiteRun) runMembers(ctx workflow.Context) {
	afterLarge := false
	for i := range s.record.Runs {
		member := &s.record.Runs[i]
		if member.Status != result.Pending {
			continue
		}
		if afterLarge {
			_ = pause(ctx, time.Millisecond, "Pause between two large starts") // A cancel is seen below.
		}
		_ = workflow.Await(ctx, func() bool { return s.running < s.plan.MaxParallel })
		if ctx.Err() != nil {
			member.Status, afterLarge = result.Skipped, false
			continue
		}
		req := s.requestOf(s.plan.Members[i])
		afterLarge = len(req.Source)+len(req.Files) > largeRequest
		member.Status, member.StartedAt = result.Running, workflow.Now(ctx).UTC()
		s.running++
		s.showMembers()
		workflow.Go(ctx, func(ctx workflow.Context) {
			req.Finishing = s.finishing
			ended, _ := runMember(ctx, member.ID, req)
			ended.ID, ended.Name, ended.Test, ended.Team, ended.Unstable = member.ID, member.Name, member.Test, member.Team, member.Unstable
			ended.Reason = text.Clip(ended.Reason, maxMemberReason)
			*member = ended
			s.running--
			s.showMembers()
		})
	}
	_ = workflow.Await(withoutCancel(ctx), func() bool { return s.running == 0 })
}

// requestOf gives a run the suite's store and labels. The webhook is only the suite's.
func (s *suiteRun) requestOf(m protocol.SuiteMember) protocol.Request {
	req := s.plan.RequestOf(m)
	req.Results, req.Keep, req.Labels = s.request.Results, s.request.Keep, map[string]string{"suite": s.record.ID}
	for _, name := range workflow.DeterministicKeys(s.request.Labels) {
		req.Labels[name] = s.request.Labels[name]
	}
	if s.request.Retry != nil || s.record.Attempt > 1 {
		req.Retry = &protocol.Retry{}
	}
	return req
}

// passOnFinish ends the open-ended steps of the runs that are under way.
func (s *suiteRun) passOnFinish(ctx workflow.Context) {
	for {
		finish := false
		workflow.GetSignalChannel(ctx, protocol.FinishSignal).Receive(ctx, &finish)
		s.finishing = s.finishing || finish
		for _, member := range s.record.Runs {
			if finish && member.Status == result.Running {
				_ = workflow.SignalExternalWorkflow(ctx, member.ID, "", protocol.FinishSignal, true) // It fails only if the run has ended.
			}
		}
	}
}

// showMembers words the progress as "2 of 5 tests ended, 1 did not pass; running: soak".
func (s *suiteRun) showMembers() {
	var running []string
	ended, unpassed := 0, 0
	for _, member := range s.record.Runs {
		if member.Status == result.Running {
			running = append(running, member.Name)
		} else if member.ExitCode != nil {
			ended++
			if member.Status != result.Passed {
				unpassed++
			}
		}
	}
	progress := fmt.Sprintf("%d of %d tests ended", ended, len(s.record.Runs))
	if unpassed > 0 {
		progress += fmt.Sprintf(", %d did not pass", unpassed)
	}
	if len(running) > 0 {
		progress += "; running: " + firstFew(running, ", ")
	}
	s.setProgress(progress)
}

// gravity orders the ways of not passing. Pipelines retry an infra_error, so it is the
// suite's verdict only if nothing else stands in the way of a pass.
var gravity = map[result.Status]int{result.Failed: 4, result.Timeout: 4, result.Error: 3, result.Cancelled: 2, result.Skipped: 2, result.InfraError: 1}

// isUnrunnable tells a test that cannot run here from one that the suite's end has left out, which has no exit code.
func isUnrunnable(m result.Member) bool { return m.Status == result.Skipped && m.ExitCode != nil }

// gravityOf puts a test that cannot run last, since nothing will change that.
func gravityOf(m result.Member) int {
	if isUnrunnable(m) {
		return 0
	}
	return gravity[m.Status]
}

// deciders gives the runs, all as stable if none is: a suite must be able to fail.
func deciders(ctx workflow.Context, runs []result.Member) []result.Member {
	if slices.ContainsFunc(runs, func(m result.Member) bool { return !m.Unstable }) ||
		workflow.GetVersion(ctx, "unstable-decide", workflow.DefaultVersion, 1) != 1 {
		return runs
	}
	runs = slices.Clone(runs)
	for i := range runs {
		runs[i].Unstable = false
	}
	return runs
}

// suiteVerdict gives nil if every stable run has passed. Cut is the cancel or the
// timeout that ended the suite early, if one did.
func suiteVerdict(runs []result.Member, cut error) error {
	cutCode, cutReason := verdict.Of(cut)
	blocking := slices.DeleteFunc(slices.Clone(runs), func(m result.Member) bool {
		interrupted := cutCode == result.ExitCancelled && gravityOf(m) == gravity[result.Cancelled]
		return m.Status == result.Passed || m.Unstable && !interrupted
	})
	if len(blocking) == 0 {
		return nil
	}
	slices.SortStableFunc(blocking, func(a, b result.Member) int { return gravityOf(b) - gravityOf(a) })
	var reasons []string
	for _, m := range blocking {
		reason := m.Name + " " + string(m.Status)
		if m.Reason != "" {
			reason += " (" + m.Reason + ")"
		}
		reasons = append(reasons, reason)
	}
	reason := firstFew(reasons, "; ")
	switch gravest := blocking[0]; gravest.Status {
	case result.Failed, result.Timeout:
		return verdict.New(result.ExitGateFailed, reason)
	case result.InfraError:
		return verdict.New(*gravest.ExitCode, reason)
	case result.Cancelled, result.Skipped:
		if isUnrunnable(gravest) {
			return verdict.New(result.ExitInvalidInput, reason)
		}
		if cut != nil && cutCode != result.ExitCancelled {
			reason = cutReason + ": " + reason
		}
		return verdict.New(cmp.Or(cutCode, result.ExitCancelled), reason)
	default:
		return verdict.New(result.ExitError, reason)
	}
}

func firstFew(items []string, separator string) string {
	const few = 3
	if len(items) > few {
		items = append(items[:few:few], fmt.Sprintf("and %d more", len(items)-few))
	}
	return strings.Join(items, separator)
}
