package protocol

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/longhaul-tests/longhaul/result"
)

func TestAMemoFitsWhateverItsRecordHolds(t *testing.T) {
	long := strings.Repeat("x", 1<<20)
	record := result.Record{Reason: long, CleanupError: long, TestDigest: "sha256:1", Params: map[string]any{"version": "2.54"}}
	memo := Memo{Record: record, Progress: long, Unsaved: long}.Fields()
	assert.Less(t, sizeOf(memo), MaxMemo)
	summary := memo[MemoRecord].(result.Record)
	assert.Equal(t, []any{true, record.TestDigest, record.Params}, []any{memo[MemoAbridged], summary.TestDigest, summary.Params})

	record.Params["long"] = long
	assert.Less(t, sizeOf(Memo{Record: record}.Fields()), MaxMemo)
}
