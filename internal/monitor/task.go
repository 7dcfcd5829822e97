package monitor

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/machine/reexec"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/timeout"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
)

// task is the detached process of a Monitor. It writes its Report after each round.
var task = reexec.Task[Config, Report]{Helper: "__monitor", InputFile: "config.json", StopFile: "stop.json", OutputFile: "report.json"}

// The other files in its folder. The worker writes the first.
const (
	courseFile = "course.json"
	stateFile  = "state.json"
	seriesFile = "series.jsonl"
	stacksFile = "stacks.log"
	tailsFile  = "tails.log"
)

// lastLookEvery is the pause between the rounds of the last look.
const lastLookEvery = time.Second

func init() { task.Serve(Run) }

// Run watches until it is asked to stop. A successor goes on from the last checkpoint, and finds in
// Ray's tables what has died since.
func Run(ctx context.Context, files reexec.Folder[Config, Report], config Config) error {
	r := runner{Monitor: New(config), files: files}
	if _, err := disk.ReadJSON(files.Path(stateFile), &r.State); err != nil {
		return verdict.OfMachine(err)
	}
	return r.run(ctx)
}

type runner struct {
	*Monitor
	files reexec.Folder[Config, Report]
	// saved is how many incidents the checkpoint has, and checkpointAt when the next is due anyway.
	saved        int
	checkpointAt time.Time
}

func (r *runner) run(parent context.Context) error {
	ctx, stop := context.WithCancel(parent)
	defer stop()
	go func() {
		defer stop()
		_ = poll.Until(ctx, 250*time.Millisecond, func() (bool, error) { // Either way the rounds end.
			_, asked := r.files.StopRequested()
			return asked, nil
		})
	}()
	for ctx.Err() == nil {
		course := r.readCourse()
		course.Outlook, course.Death = "", nil
		if err := r.round(ctx, course); err != nil {
			return err
		}
		// A full disk is a gap like any other, and the next round writes both again.
		_ = errors.Join(r.checkpoint(), r.files.WriteOutput(r.Report()))
		// The second bound gives a slow dashboard most of its time for its users.
		took := time.Since(r.now)
		poll.Sleep(ctx, max(r.config.Every.Std()-took, min(4*took, r.config.Every.Std())))
	}
	return r.conclude(parent, r.readCourse())
}

func (r *runner) readCourse() (course protocol.Course) {
	if found, err := disk.ReadJSON(r.files.Path(courseFile), &course); !found || err != nil {
		return r.course
	}
	return course
}

func (r *runner) round(ctx context.Context, course protocol.Course) error {
	sample, err := r.Round(ctx, course)
	if line, _ := json.Marshal(sample); len(sample.Values) > 0 { // Its numbers are finite.
		_ = disk.Append(r.files.Path(seriesFile), append(line, '\n')) // The plot has a gap.
	}
	return err
}

func (r *runner) checkpoint() error {
	began := time.Now()
	if began.Before(r.checkpointAt) && len(r.Incidents) == r.saved {
		return nil
	}
	err := disk.WriteJSON(r.files.Path(stateFile), r.State)
	r.saved, r.checkpointAt = len(r.Incidents), began.Add(max(time.Since(began)*5*costFactor, r.config.Every.Std()))
	return err
}

// conclude takes the last look. A cluster that is not well gets some time to recover.
func (r *runner) conclude(ctx context.Context, course protocol.Course) error {
	switch course.Outlook {
	case protocol.MayPass:
		for began := time.Now(); ; poll.Sleep(ctx, lastLookEvery) {
			if err := r.round(ctx, course); err != nil {
				return err
			}
			if !r.worthWaiting(began) {
				break
			}
		}
	case protocol.HasFailed:
		r.callTimeout = timeout.MonitorLastCall
		_ = r.round(ctx, course) // The run has its cause.
	default:
		r.course = course
		r.judgeWindows()
	}
	report := r.Report()
	if r.config.Access != nil && course.Outlook != protocol.Abandoned && r.Health.Blind == "" {
		if course.Outlook == protocol.HasFailed || !r.Health.sickSince().IsZero() {
			_ = disk.Replace(r.files.Path(stacksFile), []byte(r.Stacks(ctx)), disk.Private) // The verdict stands without them.
		}
		_ = disk.Replace(r.files.Path(tailsFile), []byte(r.LogTails(ctx)), disk.Private)
	}
	return verdict.OfMachine(r.files.WriteOutput(report))
}

// lacksWantedSeries is for short tests: a process may be half a minute old before the dashboard lists it.
func (r *runner) lacksWantedSeries() bool {
	return slices.ContainsFunc(r.config.Wanted, func(name string) bool { return r.Series[name] == nil })
}

// lacksReport says that a live node has not been heard from since the first round of the last look.
// Its report is not stale yet if it froze just before the end.
func (r *runner) lacksReport(began time.Time) bool {
	for _, n := range r.Nodes {
		if !n.Dead && n.FreshAt.Sub(began) < lastLookEvery {
			return true
		}
	}
	return false
}

func (r *runner) worthWaiting(began time.Time) bool {
	patience, since := timeout.MonitorRecovery, r.Health.sickSince()
	if r.Host.starved(time.Now()) {
		patience *= 3
	}
	if since.IsZero() {
		return (r.Health.Blind != "" || r.Serve.unexplained() || r.lacksWantedSeries() || r.lacksReport(began)) && time.Since(began) < patience
	}
	return time.Since(since) < patience || len(r.Faults.Notices) > 0 && time.Since(began) < aftermath
}
