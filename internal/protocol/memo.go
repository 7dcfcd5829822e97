package protocol

import (
	"encoding/json"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/text"
	"github.com/longhaul-tests/longhaul/result"
)

// Keys of a run's memo. MemoRecord holds a result.Record, and MemoResults the store's
// location; most others repeat parts for people who read the Temporal UI.
const (
	MemoTest     = "test"
	MemoStatus   = "status"
	MemoProgress = "progress"
	MemoReason   = "reason"
	MemoResults  = "results"
	MemoLink     = "link"
	MemoRecord   = "record"
	MemoMachine  = "machine"
	MemoReport   = "report"
	MemoLogs     = "logs"
	MemoRetry    = "retry"
	// MemoExitCode is set, with MemoReason, by a run that ended before it had a plan.
	MemoExitCode = "exit_code"
	// MemoAbridged says that MemoRecord is a summary. The whole is the input of the latest SaveRecord.
	MemoAbridged = "abridged"
	// MemoNamespace is needed to read the history from its end.
	MemoNamespace = "namespace"
	// MemoUnsaved says why the verdict is not in the store, or is empty.
	MemoUnsaved = "unsaved"
)

const (
	// MaxMemo is all that Temporal on MySQL can index.
	MaxMemo = 64 << 10
	// A memo has one record and five texts that can be long.
	maxMemoRecord = MaxMemo / 2
	maxMemoText   = MaxMemo / 16
)

// Memo is what a run's memo says of its record.
type Memo struct {
	Record            result.Record
	Progress, Unsaved string
	// BesideSave says that a SaveRecord with the same record follows. A summary then keeps it from
	// entering the history twice.
	BesideSave bool
}

// Fields gives the keys and their values, which stay well under MaxMemo.
func (m Memo) Fields() map[string]any {
	r := m.Record
	abridged := m.BesideSave || sizeOf(r) > maxMemoRecord
	reason := text.Clip(r.Reason, maxMemoText)
	if abridged {
		r = result.Record{
			Schema: r.Schema, ID: r.ID, Test: r.Test, Team: r.Team, Size: r.Size, Attempt: r.Attempt, Kind: r.Kind, Revision: r.Revision,
			Status: r.Status, ExitCode: r.ExitCode, Reason: reason, Flaky: r.Flaky, StartedAt: r.StartedAt, EndedAt: r.EndedAt,
			CleanupError: text.Clip(r.CleanupError, maxMemoText), Kept: r.Kept, TestDigest: r.TestDigest,
		}
		// With the digest, they tell the run from another that wants its id.
		if sizeOf(m.Record.Params) <= maxMemoRecord/2 {
			r.Params = m.Record.Params
		}
	}
	return map[string]any{
		MemoTest: r.Test, MemoStatus: r.Status, MemoReason: reason, MemoRecord: r, MemoAbridged: abridged,
		MemoProgress: text.Clip(m.Progress, maxMemoText), MemoUnsaved: text.Clip(m.Unsaved, maxMemoText),
	}
}

func sizeOf(value any) int {
	encoded, _ := json.Marshal(value) // It has come out of JSON.
	return len(encoded)
}

// NotSaved is part of the reason of a run whose verdict is not in the store.
const NotSaved = ", and the result was not saved: "

// Unsaved gives the verdict that stands if a record could not be saved. A pass does not.
func Unsaved(record result.Record, why string, at time.Time) result.Record {
	code, reason := *record.ExitCode, record.Reason
	if code == result.ExitPassed {
		code, reason = result.ExitStore, "the test passed"
	}
	return record.Ended(code, reason+NotSaved+why, at)
}
