package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/starter"
)

func TestARecordTooLargeForAMemoIsReadWholeWithNoWorkerOrStore(t *testing.T) {
	defer light(t)()
	u := newUser(t)
	c := startServer(u)
	u.setenv("LONGHAUL_STORE_PATIENCE=1s")
	results := filepath.Join(u.dir, "results")
	large := strings.Repeat("x", 100_000)
	u.write("large.json", `{"text": %q}`, large)
	u.write("test.yaml", `
steps:
  - {id: large, command: 'cp large.json "$TEST_OUTPUT_JSON"'}
  - {id: waits, command: 'until [ -e go ]; do sleep 0.1; done; [ $LONGHAUL_ATTEMPT != 1 ]'}
`)
	runs := starter.Starter{Client: c}
	assertWhole := func(id string, record result.Record) {
		t.Helper()
		assert.True(t, stepOf(record, "large").Metrics["text"] == large, "the record is whole")
		described, err := c.DescribeWorkflow(t.Context(), id, "")
		require.NoError(t, err)
		assert.Less(t, proto.Size(described.Memo), protocol.MaxMemo)
	}
	awaitSecondStep := func(id string) (status starter.Status) {
		eventually(t, "the second step runs", func() bool {
			status, _ = runs.Status(t.Context(), id)
			return stepOf(status.Record, "waits").Status == result.Running
		})
		return status
	}

	worker := u.start("worker")
	run := u.start("run", "test.yaml", "--id=r", "--results", results, "--json")
	open := awaitSecondStep("r")
	assertWhole("r", open.Record)
	assert.Nil(t, open.Record.ExitCode)
	u.write("go", "")
	failed := run.exits(result.ExitStepFailed).record()
	assertWhole("r", failed)
	var stored result.Record
	require.NoError(t, json.Unmarshal([]byte(u.read("results/r/result.json")), &stored))
	assert.True(t, assert.ObjectsAreEqual(stored, failed), "it is the stored one")

	// The retry's step passes, and its pass cannot be saved.
	require.NoError(t, os.Remove(filepath.Join(u.dir, "go")))
	retry := u.start("retry", "r", "--json")
	eventually(t, "the retry has saved its start", func() bool {
		return json.Unmarshal([]byte(u.read("results/r/result.json")), &stored) == nil &&
			stored.Attempt == 2 && stepOf(stored, "waits").Status == result.Running
	})
	require.NoError(t, os.Rename(results, results+".away"))
	u.write("results", "no folder")
	u.write("go", "")
	retry.exits(result.ExitStore)
	worker.signal(syscall.SIGTERM).exits(0)

	listed, err := runs.List(t.Context(), 1)
	require.NoError(t, err)
	unsaved := listed[0].Record
	assertWhole("r", unsaved)
	assert.Equal(t, result.ExitStore, *unsaved.ExitCode)
	assert.Contains(t, unsaved.Reason, "the test passed, and the result was not saved")
}
