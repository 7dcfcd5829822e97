package generator

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/metrics/series"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/step"
)

// Folder is where a load's generators and their collector meet.
type Folder string

func (f Folder) path(name string) string { return filepath.Join(string(f), name) }

// Job is the path of the Job.
func (f Folder) Job() string { return f.path("job.json") }

// Samples is the path of the samples, a JSON object a line.
func (f Folder) Samples() string { return f.path("samples.jsonl") }

// Log is the path of the text for people: the tool's own reports, and errors.
func (f Folder) Log() string { return f.path("load.log") }

// History is the path of Locust's own history.
func (f Folder) History() string { return f.path("history.csv") }

// FinishRequest is the path of the file that Finish writes.
func (f Folder) FinishRequest() string { return f.path("finish.json") }

// Failure is the path of the Failure of a generator that knows why the load cannot go on.
func (f Folder) Failure() string { return f.path("failure.json") }

// Job is what to send. The URL is absolute.
type Job struct {
	Config step.Load `json:"config"`
	// Program is the path of the tool, unless that is the built-in one.
	Program string `json:"program,omitempty"`
	// Files is the folder of the shipped files.
	Files string `json:"files,omitempty"`
	// Site is the path of the kube.Site, and StepID names the pods, of a load on pods.
	Site   string `json:"site,omitempty"`
	StepID string `json:"step_id,omitempty"`
	// Start tells a generator in a pod when the one before it began, and one on a node when to begin.
	Start time.Time `json:"start,omitzero"`
}

// Failure is an exit code and its reason.
type Failure struct {
	Code   int    `json:"code"`
	Reason string `json:"reason"`
}

type finishRequest struct {
	At    time.Time     `json:"at"`
	Grace time.Duration `json:"grace"`
}

// Finish closes the window, now or when a generator next runs. Requests in
// flight are awaited for grace. A second call can only shorten that.
func (f Folder) Finish(grace time.Duration) error {
	request := finishRequest{At: time.Now(), Grace: grace}
	if _, err := disk.ReadJSON(f.FinishRequest(), &request); err != nil {
		return err
	}
	request.Grace = min(request.Grace, grace)
	return disk.WriteJSON(f.FinishRequest(), request)
}

// FinishAskedAt is when Finish was first called, or zero.
func (f Folder) FinishAskedAt() time.Time {
	request, _ := f.finishAsked()
	return request.At
}

func (f Folder) finishAsked() (request finishRequest, asked bool) {
	asked, _ = disk.ReadJSON(f.FinishRequest(), &request)
	return request, asked
}

// NoteFailure writes down the verdict that err has, if any, and returns err.
func (f Folder) NoteFailure(err error) error {
	if code, reason := verdict.Of(err); verdict.Has(err) {
		_ = disk.WriteJSON(f.Failure(), Failure{Code: code, Reason: reason}) // The reason is printed too.
	}
	return err
}

// Claim makes this process the folder's only writer, for as long as the lock is open.
func (f Folder) Claim() (*os.File, error) {
	lock, err := disk.TryLock(f.path("generator.lock"))
	if lock == nil {
		return nil, errors.Join(errors.New("another generator is sending this load"), err)
	}
	// The line break ends a line that a generator before this one left half written.
	return lock, disk.Append(f.Samples(), []byte("\n"))
}

// Start is when the load's first generator began, or zero if none has.
func (f Folder) Start() time.Time {
	text, _ := os.ReadFile(f.path("start"))
	nanos, err := strconv.ParseInt(string(text), 10, 64)
	if err != nil {
		return time.Time{}
	}
	return time.Unix(0, nanos)
}

// settleStart gives the load's start, which is the proposal unless it had one.
func (f Folder) settleStart(proposal time.Time) (time.Time, error) {
	_, err := disk.WriteOnce(f.path("start"), strconv.FormatInt(proposal.UnixNano(), 10))
	return f.Start(), err
}

// Write appends a sample, and a line about its failures to the log.
func (f Folder) Write(s series.Sample) error {
	line, err := json.Marshal(s)
	if err != nil {
		return err
	}
	if s.LastError != "" {
		f.logf("second %d: %d of %d requests failed, the last with: %s\n", s.From/1000, s.Failures, s.Requests, s.LastError)
	}
	return disk.Append(f.Samples(), append(line, '\n'))
}

func (f Folder) logf(format string, args ...any) {
	_ = disk.Append(f.Log(), fmt.Appendf(nil, format, args...)) // The samples have the figures; this is only commentary.
}
