package machine

import (
	"encoding/json"
	"os"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
)

// shortestAbsence is more than the time between two calls of Attend by a worker that is there.
const shortestAbsence = 4 * time.Second

// absence is a time in which no worker looked after a run.
type absence struct{ From, To time.Time }

func (w Workspace) absences() string { return w.Path("absences.json") }

// Attend renews the lease of the run's processes, and notes for how long nobody had.
// Before the first renewal, that is `waited`.
func (w Workspace) Attend(waited time.Duration) {
	if unrenewed := w.Processes().Unrenewed(); unrenewed > 0 {
		waited = unrenewed
	}
	if now := time.Now(); waited >= shortestAbsence {
		line, _ := json.Marshal(absence{now.Add(-waited), now}) // Times always encode.
		_ = disk.Append(w.absences(), line)                     // On a full disk, a timeout is only not extended.
	}
	w.Processes().Renew()
}

// AbsentSince adds up the absences from a time on. Two workers may both have noted one.
func (w Workspace) AbsentSince(since time.Time) (total time.Duration) {
	file, err := os.Open(w.absences())
	if err != nil {
		return 0
	}
	defer func() { _ = file.Close() }()
	var next absence
	for decoder := json.NewDecoder(file); decoder.Decode(&next) == nil; {
		if next.To.After(since) {
			total, since = total+min(next.To.Sub(next.From), next.To.Sub(since)), next.To
		}
	}
	return total
}
