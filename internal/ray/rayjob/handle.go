package rayjob

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/machine/reexec"
	"github.com/longhaul-tests/longhaul/internal/metrics/outputjson"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

const (
	maxRestarts = 19
	shipEvery   = 2 * time.Second
)

// followTask is the helper that runs a Follower.
var followTask = reexec.Task[Job, End]{Helper: "__follow_job", InputFile: "job.json", StopFile: "stop", OutputFile: "ended.json"}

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

// Artifacts is the folder with the files that the job has sent.
func (f Folder) Artifacts() string { return f.path("artifacts") }

// keepArtifact takes one piece of a file. A script can print any event, so a bad one is ignored.
func (f Folder) keepArtifact(content []byte) error {
	var piece struct {
		Name   string
		Offset int64
		Data   []byte
	}
	if json.Unmarshal(content, &piece) != nil || !filepath.IsLocal(piece.Name) || piece.Offset < 0 || piece.Offset > protocol.MaxArtifactBytes {
		return nil //nolint:nilerr // See above.
	}
	path := filepath.Join(f.Artifacts(), piece.Name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, disk.Private)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(piece.Data, piece.Offset)
	return errors.Join(err, file.Close())
}

// keepEvent also keeps the last output that was whole, as the event `readable`, and
// the first after it that was not, as `spoiled`: a script may be caught in a write.
func (f Folder) keepEvent(kind string, content []byte) error {
	if kind == "artifact" {
		return f.keepArtifact(content)
	}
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
	followTask.Serve(func(ctx context.Context, task reexec.Folder[Job, End], job Job) error {
		follower := Follower{Job: job, Folder: Folder(task.Dir), Stop: task.Mailbox}
		return task.WriteOutput(follower.Run(ctx))
	})
}

// Handle is an activity's hold on one of a step's jobs.
type Handle struct {
	Folder
	task         reexec.Folder[Job, End]
	run          machine.Run
	stepID, name string
}

// Open makes the job's folder. Name tells it from the run's other jobs.
func Open(run machine.Run, stepID, name string) (Handle, error) {
	dir, err := run.StepDir(stepID)
	if err != nil {
		return Handle{}, err
	}
	dir = filepath.Join(dir, "job-"+name)
	return Handle{Folder(dir), followTask.At(dir), run, stepID, name}, disk.Mkdir(dir)
}

// Define says what the job is, unless an earlier call has.
func (h Handle) Define(access Access, program string, args any, complete func(*Job) error) error {
	if _, defined, err := h.task.Input(); defined || err != nil {
		return err
	}
	job := New(h.run, access, h.name, program, args)
	if complete != nil {
		if err := complete(&job); err != nil {
			return err
		}
	}
	return h.task.WriteInput(job)
}

// Stop asks for the job to be stopped, now or before it starts.
func (h Handle) Stop(grace time.Duration) error { return h.task.RequestStop(grace) }

// Await keeps a follower running and ships the log, until the job has ended or
// enough, if given, says so. In the latter case the End is nil.
func (h Handle) Await(ctx context.Context, enough func() bool) (end *End, err error) {
	supervisor := machine.Supervisor{
		Run: h.run, Name: "job." + h.name, Numbered: true, What: "the process that follows the job",
		Task: h.task.Mailbox, MaxRestarts: maxRestarts, FailureCode: result.ExitInfra,
	}
	log := h.run.StepLog(h.stepID, h.Log())
	var shippedAt time.Time
	err = poll.Until(ctx, 100*time.Millisecond, func() (bool, error) {
		output, ended, err := machine.Poll(ctx, supervisor, h.task)
		if ended {
			end = &output
			return true, log.Ship(ctx)
		} else if err != nil {
			return false, err
		}
		if time.Since(shippedAt) > shipEvery {
			machine.Show(ctx, protocol.Live{Message: disk.LastLine(h.Log())})
			_, shippedAt = log.Ship(ctx), time.Now() // The end ships what this could not.
		}
		return enough != nil && enough(), nil
	})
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
	end, _, _ := h.task.Output() // Await reports an error.
	return end.At
}
