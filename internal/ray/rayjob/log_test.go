package rayjob

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/longhaul-tests/longhaul/internal/base/logtail"
	"github.com/longhaul-tests/longhaul/internal/base/logtail/logtailtest"
	_ "github.com/longhaul-tests/longhaul/internal/base/seeded"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/ray"
)

func TestAJobsLogKeepsTheContract(t *testing.T) {
	for _, noStream := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			d := newDashboard(t, func(time.Duration, calls) moment {
				return moment{status: "SUCCEEDED", log: logtailtest.Text, noStream: noStream}
			})
			logtailtest.Contract(t, LogSource{d.through(Access{}).Client, "job"})
		})
	}
}

func TestALogIsTakenOnceWhereverItsReadingsAreCut(t *testing.T) {
	const whole = `{"text": "{\"a\": 1}"}`
	const log = "Running entrypoint for job x: AAAA\none\nlonghaul-event output " + whole + "\ntwo é\n" + `longhaul-event output {"text": "{\"a"}` + "\nno end"
	rapid.Check(t, func(rt *rapid.T) {
		folder := Folder(t.TempDir())
		var lines *lineWriter
		for _, cut := range append(rapid.SliceOfN(rapid.IntRange(0, len(log)), 0, 3).Draw(rt, "cuts"), len(log)) {
			sink, err := openSink(folder, nil)
			require.NoError(rt, err)
			lines = &lineWriter{skip: sink.Taken, position: sink.Taken, take: func(e logtail.Entry) { require.NoError(rt, sink.take(e)) }}
			split := rapid.IntRange(0, cut).Draw(rt, "split")
			for _, part := range []string{log[:split], log[split:cut]} {
				_, err = io.WriteString(lines, part)
				require.NoError(rt, err)
			}
		}
		lines.emit(len(lines.partial))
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

func TestPassingOverWhatIsKnownIsASignOfLife(t *testing.T) {
	var entries []logtail.Entry
	w := &lineWriter{skip: 4, position: 4, follow: true, take: func(e logtail.Entry) { entries = append(entries, e) }}
	_, _ = w.Write([]byte("one"))
	_, _ = w.Write([]byte("\ntwo\n"))
	assert.Equal(t, []logtail.Entry{{Position: 4}, {Position: 4}, {Text: "two\n", Position: 8}}, entries)
}
