package store

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/machine/home"
)

// RecordKey is where a run's latest attempt stands.
func RecordKey(runID string) string { return home.FolderName(runID) + "/result.json" }

// ReportKey is where a report of a run's latest attempt stands. The extension has no dot.
func ReportKey(runID, extension string) string {
	return home.FolderName(runID) + "/report." + extension
}

// Link tells a person where to find a key of the store at a location.
func Link(location, key string) string {
	if b, err := parseBucket(location); err == nil && strings.HasPrefix(location, s3Scheme) {
		return b.link(key)
	}
	hostname, _ := os.Hostname()
	return "file://" + hostname + filepath.Join(location, key)
}

// Attempt is the prefix of all that one attempt of a run stored.
type Attempt string

// AttemptOf gives that prefix.
func AttemptOf(runID string, attempt int) Attempt {
	return Attempt(fmt.Sprintf("%s/attempt-%d", home.FolderName(runID), attempt))
}

// Plan is the key of the resolved plan.
func (a Attempt) Plan() string { return string(a) + "/plan.json" }

// Record is the key of the attempt's own record, once it has a verdict.
func (a Attempt) Record() string { return string(a) + "/result.json" }

// Report is the key of the attempt's own report.
func (a Attempt) Report(extension string) string { return string(a) + "/report." + extension }

// Carried is the key of what earlier attempts measured of a load that this one goes on with.
func (a Attempt) Carried(stepID string) string {
	return string(a) + "/steps/" + stepID + "/carried.json"
}

// Request is the key of the request, which has the test file and the shipped files.
func (a Attempt) Request() string { return string(a) + "/request.json" }

// WorkerLog is the key of the log of an embedded run's worker.
func (a Attempt) WorkerLog() string { return string(a) + "/worker.log" }

// Lost is the key of the cleanup's finding that what a command left running was lost.
func (a Attempt) Lost() string { return string(a) + "/lost.json" }

// ClusterLog holds the logs of Ray.
func (a Attempt) ClusterLog() Chunks { return Chunks{string(a) + "/cluster/log", ".log"} }

// ClusterSeries holds the monitor's samples.
func (a Attempt) ClusterSeries() Chunks { return Chunks{string(a) + "/cluster/series", ".jsonl"} }

// LeakTraces is the key of the course of each process that leaked.
func (a Attempt) LeakTraces() string { return string(a) + "/cluster/leaks.json" }

// Stacks is the key of the stacks of Serve's processes, which are taken when a run fails.
func (a Attempt) Stacks() string { return string(a) + "/cluster/stacks.log" }

// StepLog holds what a step's processes printed.
func (a Attempt) StepLog(stepID string) Chunks { return a.stepChunks(stepID, "log", ".log") }

// Artifact is the key of a file that a step's script wrote.
func (a Attempt) Artifact(stepID, name string) string {
	return string(a) + "/steps/" + stepID + "/artifacts/" + name
}

// Series holds a load's samples.
func (a Attempt) Series(stepID string) Chunks { return a.stepChunks(stepID, "series", ".jsonl") }

// Rounds holds the figures of each round of a load.
func (a Attempt) Rounds(stepID string) Chunks { return a.stepChunks(stepID, "rounds", ".json") }

// History holds the rows of Locust's own history.
func (a Attempt) History(stepID string) Chunks { return a.stepChunks(stepID, "history", ".csv") }

// Kills holds the outcome of each slot of a schedule of faults.
func (a Attempt) Kills(stepID string) Chunks { return a.stepChunks(stepID, "kills", ".json") }

// Recovery is the key of the recovery from a kill.
func (a Attempt) Recovery(stepID string, index int) string {
	return a.stepChunks(stepID, "recoveries", ".json").Key(index)
}

// Faults is the key of all the attempt's faults, with their cost.
func (a Attempt) Faults() string { return string(a) + "/faults.json" }

func (a Attempt) stepChunks(stepID, name, extension string) Chunks {
	return Chunks{string(a) + "/steps/" + stepID + "/" + name, extension}
}

// Chunks is a sequence of immutable objects, numbered from 1 with no gaps.
type Chunks struct{ prefix, extension string }

// Key gives the key of chunk n.
func (c Chunks) Key(n int) string { return fmt.Sprintf("%s/%06d%s", c.prefix, n, c.extension) }
