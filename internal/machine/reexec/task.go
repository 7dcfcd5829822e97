package reexec

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
)

// failureFile has the verdict of a helper that knew why it could not go on.
const failureFile = "failure.json"

// Task is a kind of helper. It and the worker meet in a folder, through four JSON
// files: its input, a request to stop, its output and its failure.
//
// A helper outlives an upgrade of the worker, so a Task's names never change, and
// In and Out only gain fields.
type Task[In, Out any] struct {
	// Helper is the argument that makes the binary this helper.
	Helper string
	// The names of its files. One that it has no use for is empty.
	InputFile, StopFile, OutputFile string
}

// Serve is for an init function, like [Helper]. It gives run the input. If run's error has
// a verdict, that is written down for [Mailbox.Failure].
func (t Task[In, Out]) Serve(run func(context.Context, Folder[In, Out], In) error) {
	Helper(t.Helper, func(dir string) error {
		folder := t.At(dir)
		in, found, err := folder.Input()
		if err == nil && !found {
			err = fmt.Errorf("%s has no %s", dir, t.InputFile)
		}
		if err == nil {
			err = run(context.Background(), folder, in)
		}
		if verdict.Has(err) {
			code, reason := verdict.Of(err)
			_ = disk.WriteJSON(folder.Path(failureFile), failure{code, reason}) // The reason is printed too.
		}
		return err
	})
}

// At gives the task's files in a folder.
func (t Task[In, Out]) At(dir string) Folder[In, Out] {
	return Folder[In, Out]{Mailbox{t.Helper, dir, t.StopFile}, t}
}

// Folder is the files of one Task. Each is replaced whole, so either side may read at any time.
type Folder[In, Out any] struct {
	Mailbox
	task Task[In, Out]
}

// WriteInput comes before the helper's start. A successor reads the input again.
func (f Folder[In, Out]) WriteInput(in In) error { return disk.WriteJSON(f.Path(f.task.InputFile), in) }

// Input gives the input, if there is one.
func (f Folder[In, Out]) Input() (in In, found bool, err error) {
	found, err = disk.ReadJSON(f.Path(f.task.InputFile), &in)
	return in, found, err
}

// WriteOutput is for the helper, which may go on afterwards.
func (f Folder[In, Out]) WriteOutput(out Out) error {
	return disk.WriteJSON(f.Path(f.task.OutputFile), out)
}

// Output gives the output, if there is one yet.
func (f Folder[In, Out]) Output() (out Out, found bool, err error) {
	found, err = disk.ReadJSON(f.Path(f.task.OutputFile), &out)
	return out, found, err
}

// Mailbox is the part of a Folder that is the same for every In and Out.
type Mailbox struct {
	Helper, Dir string
	StopFile    string
}

// Path gives that of a file in the folder.
func (m Mailbox) Path(name string) string { return filepath.Join(m.Dir, name) }

// StopRequest asks a helper to wind up its work, within Grace of when it sees the request.
type StopRequest struct {
	// At is when it was first asked.
	At    time.Time     `json:"at"`
	Grace time.Duration `json:"grace"`
}

// RequestStop holds for a helper that runs, and for any that starts later. It sends no
// signal. A second call can only shorten the grace.
func (m Mailbox) RequestStop(grace time.Duration) error {
	request := StopRequest{At: time.Now(), Grace: grace}
	if _, err := disk.ReadJSON(m.Path(m.StopFile), &request); err != nil {
		return err
	}
	request.Grace = min(request.Grace, grace)
	return disk.WriteJSON(m.Path(m.StopFile), request)
}

// StopRequested gives the request, once there is one.
func (m Mailbox) StopRequested() (request StopRequest, found bool) {
	found, _ = disk.ReadJSON(m.Path(m.StopFile), &request) // The next look may read it.
	return request, found
}

type failure struct {
	Code   int    `json:"code"`
	Reason string `json:"reason"`
}

// Failure gives the verdict that the helper ended with, or nil if it left none.
func (m Mailbox) Failure() error {
	var f failure
	if found, _ := disk.ReadJSON(m.Path(failureFile), &f); !found {
		return nil
	}
	return verdict.New(f.Code, f.Reason)
}
