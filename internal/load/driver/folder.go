package driver

import "github.com/longhaul-tests/longhaul/internal/machine/reexec"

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
