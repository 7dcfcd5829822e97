package rayjob

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/machine/proc"
	"github.com/longhaul-tests/longhaul/internal/machine/reexec"
	"github.com/longhaul-tests/longhaul/internal/metrics/outputjson"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

const (
	helper       = "__follow_job"
	maxFollowers = 20
	shipEvery    = 2 * time.Second
)

// Folder is where a job's followers and its activities meet.
type Folder string

func (f Folder) path(name string) string { return filepath.Join(string(f), name) }
func (f Folder) seen() string            { return f.path("seen") }
func (f Folder) cursor() string          { return f.path("cursor.json") }

// Log is the path of the job's log, without its events.
func (f Folder) Log() string { return f.path("job.log") }

// Event is the path of the latest event of a kind.
func (f Folder) Event(kind string) string { return f.path("event-" + kind + ".json") }

// Output is the event `output`: the content of $TEST_OUTPUT_JSON, and the head's clock.
type Output struct {
	Text string  `json:"text"`
	Now  float64 `json:"now"`
}

// keepEvent also keeps the last output that was whole, as the event `readable`, and
// the first after it that was not, as `spoiled`: a script may be caught in a write.
func (f Folder) keepEvent(kind string, content []byte) error {
	kinds := []string{kind}
	var output Output
	if kind == "output" && json.Unmarshal(content, &output) == nil {
		if _, err := outputjson.Parse("", []byte(output.Text)); err == nil {
			kinds, _ = append(kinds, "readable"), os.RemoveAll(f.Event("spoiled"))
		} else if !disk.Exists(f.Event("spoiled")) {
			kinds = append(kinds, "spoiled")
		}
	}
	for _, kind := range kinds {
		if err := disk.Replace(f.Event(kind), content, disk.Private); err != nil {
			return err
		}
	}
	return nil
}

// Metrics gives the last output that was whole, and an error if the very last one is
// not. A script that was cut may just have emptied the file for its next write.
func (f Folder) Metrics(endedByItself bool) (step.Output, error) {
	const name, writeS = "what the job wrote to $" + outputjson.Variable, 5
	var last, readable, spoiled Output
	for kind, into := range map[string]*Output{"output": &last, "readable": &readable, "spoiled": &spoiled} {
		if _, err := disk.ReadJSON(f.Event(kind), into); err != nil {
			return step.Output{}, err
		}
	}
	out, failure := outputjson.Read(name, []byte(readable.Text))
	if readable.Text == "" {
		failure = nil // With none that was whole, there are no metrics.
	}
	if updated, ok := out.Metrics["last_update"].(float64); ok {
		out.Metrics["last_update_diff"] = last.Now - updated
	}
	if last.Text == readable.Text || !endedByItself && last.Text == "" && last.Now-spoiled.Now < writeS {
		return out, failure
	}
	_, err := outputjson.Read(name, []byte(last.Text))
	return out, err
}

func init() {
	reexec.Helper(helper, func(dir string) error {
		f := &Follower{Folder: Folder(dir), StopFile: Folder(dir).path("stop")}
		if _, err := disk.ReadJSON(f.Folder.path("job.json"), &f.Job); err != nil {
			return err
		}
		return disk.WriteJSON(f.Folder.path("ended.json"), f.Run(context.Background()))
	})
}

// Handle is an activity's hold on one of a step's jobs.
type Handle struct {
	Folder
	run          machine.Run
	stepID, name string
}

// Open makes the job's folder. Name tells it from the run's other jobs.
func Open(run machine.Run, stepID, name string) (Handle, error) {
	dir, err := run.StepDir(stepID)
	h := Handle{Folder(filepath.Join(dir, "job-"+name)), run, stepID, name}
	if err == nil {
		err = disk.Mkdir(string(h.Folder))
	}
	return h, err
}

// Package is a path for the job's zip.
func (h Handle) Package() string { return h.path("package.zip") }

// Define says what the job is, unless an earlier call has.
func (h Handle) Define(access Access, program string, args any, complete func(*Job) error) error {
	if disk.Exists(h.path("job.json")) {
		return nil
	}
	job := New(h.run, access, h.name, program, args)
	if complete != nil {
		if err := complete(&job); err != nil {
			return err
		}
	}
	return disk.WriteJSON(h.path("job.json"), job)
}

// Stop asks for the job to be stopped, now or before it starts.
func (h Handle) Stop(grace time.Duration) error {
	return disk.WriteJSON(h.path("stop"), StopRequest{grace})
}

// Await keeps a follower running and ships the log, until the job has ended or
// enough, if given, says so. In the latter case the End is nil.
func (h Handle) Await(ctx context.Context, enough func() bool) (end *End, err error) {
	log := h.run.StepLog(h.stepID, h.Log())
	var shippedAt time.Time
	err = poll.Until(ctx, 100*time.Millisecond, func() (bool, error) {
		follower, state, err := h.latest()
		if err != nil {
			return false, err
		}
		if ended, err := disk.ReadJSON(h.path("ended.json"), &end); ended || err != nil {
			return ended, err
		}
		if err := h.keepFollowing(ctx, follower, state); err != nil {
			return false, err
		}
		if time.Since(shippedAt) > shipEvery {
			machine.Show(ctx, protocol.Live{Message: disk.LastLine(h.Log())})
			_, shippedAt = log.Ship(ctx), time.Now() // The end ships what this could not.
		}
		return enough != nil && enough(), nil
	})
	if end != nil {
		err = log.Ship(ctx)
	}
	return end, err
}

// Run is Await for a job that only has to succeed.
func (h Handle) Run(ctx context.Context) error {
	end, err := h.Await(ctx, nil)
	if err != nil {
		return err
	}
	return end.Err()
}

// EndedAt is when the job ended, or zero.
func (h Handle) EndedAt() time.Time {
	var end End
	_, _ = disk.ReadJSON(h.path("ended.json"), &end) // Await reports an error.
	return end.At
}

func (h Handle) process(n int) proc.Process {
	return h.run.Processes().Process("job." + h.name + "." + strconv.Itoa(n))
}

func (h Handle) latest() (n int, state proc.State, err error) {
	for n = 1; disk.Exists(string(h.process(n + 1))); n++ {
	}
	state, err = h.process(n).State()
	return n, state, err
}

func (h Handle) keepFollowing(ctx context.Context, n int, state proc.State) error {
	switch {
	case state.Phase == proc.Running:
		return nil
	case state.Phase == proc.NotStarted:
	case state.Exit.Code > 0 || n == maxFollowers:
		return verdict.Newf(result.ExitInfra, "the process that follows the job %s: %s", state.Exit, disk.LastLine(h.process(n).Output()))
	default:
		if err := h.process(n).Stop(ctx, 0); err != nil {
			return err
		}
		n++
	}
	return h.run.StartHelper(ctx, h.process(n), helper, string(h.Folder))
}
