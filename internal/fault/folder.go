package fault

import "path/filepath"

// Folder is where one fault's activities meet the process that times its recovery.
type Folder string

// OutcomeFile has the protocol.Recovery, and is the output of that process.
const OutcomeFile = "outcome.json"

// Sent is the path of the time at which the fault was last sent. It is written before that.
func (f Folder) Sent() string { return filepath.Join(string(f), "sent.json") }

// Acting is the path of a lock that is held while the fault is being sent.
func (f Folder) Acting() string { return filepath.Join(string(f), "acting.lock") }

// Hit is the path of a file that exists once the fault is known to have taken effect.
func (f Folder) Hit() string { return filepath.Join(string(f), "hit") }

// Reverted is the path of the time at which a lasting fault ended.
func (f Folder) Reverted() string { return filepath.Join(string(f), "reverted.json") }

// Unwatched is the path of a file that exists while nobody has seen the cluster lack
// anything since the process was lost.
func (f Folder) Unwatched() string { return filepath.Join(string(f), "unwatched") }

// Outcome is the path of the OutcomeFile.
func (f Folder) Outcome() string { return filepath.Join(string(f), OutcomeFile) }
