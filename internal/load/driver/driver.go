// Package driver is the contract between the load tools and the collector. A driver runs in a
// process that needs no worker: it reads a Job from its Folder, and writes a series.Sample a second.
package driver

import (
	"context"
	"time"

	"github.com/longhaul-tests/longhaul/internal/machine/reexec"
	"github.com/longhaul-tests/longhaul/step"
)

// Driver sends load with one tool, from the machine that it runs on. What the tool supports is in package tool.
type Driver interface {
	// Run writes a Begin, then samples, and an End once the job's duration has passed or out has a
	// request to stop, and the requests in flight have ended. A failed request is a sample, not an error.
	//
	// If its process dies, Run is called again on the same folder. It then keeps out's start,
	// so that the time between the two shows as a gap. After the window's end it sends nothing.
	Run(job Job, out *SampleWriter) error
}

// Job is what to send. The URL is absolute by the time that a Driver gets it.
type Job struct {
	Config step.Load `json:"config"`
	// Program is the path of the tool, unless that is part of longhaul.
	Program string `json:"program,omitempty"`
	// Files is the folder of the shipped files.
	Files string `json:"files,omitempty"`
	// Site is the path of the kube.Site, for a load that does not come from the worker.
	Site   string `json:"site,omitempty"`
	StepID string `json:"step_id,omitempty"`
	// Start tells a generator in a pod when the one before it began, and one on a node when to begin.
	Start time.Time `json:"start,omitzero"`
}

// Serve is for an init function. If this process is the helper, it has run fill the samples of its folder, and exits.
func Serve(helper string, run func(context.Context, Job, *SampleWriter) error) {
	Task(helper).Serve(func(ctx context.Context, folder TaskFolder, job Job) error {
		out, err := Open(Folder{folder})
		if err != nil {
			return err
		}
		defer out.Close()
		return run(ctx, job, out)
	})
}

// PodDriver is for a tool with an image of its own, in which there is no longhaul to call Run.
// Its leader prints what [SampleWriter.Take] reads.
type PodDriver interface {
	// Files are those that every pod needs, by their paths in Paths.Files.
	Files(job Job) (map[string][]byte, error)
	Leader(job Job, paths Paths) Command
	// Follower is each of the load's workers. It gets the leader's Settings.
	Follower(job Job, paths Paths, leaderIP string) Command
	// LocustfileError is nil unless the exit code blames the user's own code. It finds the error in the end of a log.
	LocustfileError(job Job, exitCode int) func(tail string) string
}

// Paths are where a Command finds its Settings, the request to stop and its files. Scratch is a prefix for files that it writes.
type Paths struct{ Settings, Stop, Files, Scratch string }

// Command is one process of a tool.
type Command struct {
	Settings []byte
	Args     []string
	Env      map[string]string
	Dir      string
}

// JobFile is the name of a Folder's Job.
const JobFile = "job.json"

// Task is a helper that fills a Folder: a generator, or a relay for those elsewhere. The request to stop closes the window.
func Task(helper string) reexec.Task[Job, struct{}] {
	return reexec.Task[Job, struct{}]{Helper: helper, InputFile: JobFile, StopFile: "finish.json"}
}

// TaskFolder is the files of a Task.
type TaskFolder = reexec.Folder[Job, struct{}]

// Folder is where a load's generators and their collector meet.
type Folder struct{ TaskFolder }

// At gives the Folder in a directory, for a caller that starts no helper.
func At(dir string) Folder { return Folder{Task("").At(dir)} }

// Samples is the path of the samples, a JSON object a line.
func (f Folder) Samples() string { return f.Path("samples.jsonl") }

// Log is the path of the text for people: the tool's own reports, and errors.
func (f Folder) Log() string { return f.Path("load.log") }

// History is the path of the tool's own history, if it has one.
func (f Folder) History() string { return f.Path("history.csv") }

// StopPath is that of the request to stop.
func (f Folder) StopPath() string { return f.Path(f.StopFile) }
