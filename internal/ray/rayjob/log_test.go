package rayjob

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	_ "github.com/longhaul-tests/longhaul/internal/base/seeded"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/ray"
)

func TestALogIsTakenOnceWhereverItsReadingsAreCut(t *testing.T) {
	const whole = `{"text": "{\"a\": 1}"}`
	const log = "Running entrypoint for job x: AAAA\none\nlonghaul-event output " + whole + "\ntwo é\n" + `longhaul-event output {"text": "{\"a"}` + "\nno end"
	rapid.Check(t, func(rt *rapid.T) {
		folder := Folder(t.TempDir())
		var reader *logReader
		for _, cut := range append(rapid.SliceOfN(rapid.IntRange(0, len(log)), 0, 3).Draw(rt, "cuts"), len(log)) {
			var err error
			reader, err = openLog(folder, nil)
			require.NoError(rt, err)
			stream, split := reader.fromStart(), rapid.IntRange(0, cut).Draw(rt, "split")
			for _, part := range []string{log[:split], log[split:cut]} {
				_, err = io.WriteString(stream, part)
				require.NoError(rt, err)
			}
		}
		require.NoError(rt, reader.flush())
		text, _ := os.ReadFile(folder.Log())
		readable, _ := os.ReadFile(folder.Event("readable"))
		assert.Equal(rt, "one\ntwo é\nno end", string(text))
		assert.Equal(rt, whole, string(readable))
	})
}

func TestAnOutputThatStaysUnreadableIsNoSnapshotToJudge(t *testing.T) {
	folder := Folder(t.TempDir())
	write := func(text string, now float64) {
		content, _ := json.Marshal(Output{text, now})
		require.NoError(t, folder.keepEvent("output", content))
	}
	write(`{"n": 1, "last_update": 90}`, 100)
	write("", 200)
	out, err := folder.Metrics(false)
	require.NoError(t, err, "it was cut when it had opened the file")
	assert.Equal(t, map[string]any{"n": 1.0, "last_update": 90.0, "last_update_diff": 110.0}, out.Metrics)
	_, err = folder.Metrics(true)
	assert.ErrorContains(t, err, "is not JSON")
	write(`{"n": 2`, 201)
	_, err = folder.Metrics(false)
	assert.ErrorContains(t, err, "is not JSON")
	write("", 300)
	_, err = folder.Metrics(false)
	assert.ErrorContains(t, err, "is not JSON")
}

func TestOnlyALostWayToAnAttachedClusterIsTheInfrastructures(t *testing.T) {
	attached := Access{Attached: &protocol.AttachCluster{}}
	for err, want := range map[error]int{
		&ray.StatusError{Status: 502}: 16, &net.OpError{Err: context.DeadlineExceeded}: 16, &ray.StatusError{Status: 500}: 40, context.DeadlineExceeded: 40,
	} {
		code, _ := verdict.Of(attached.Unanswered(err))
		assert.Equal(t, want, code)
	}
}
