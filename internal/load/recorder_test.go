package load

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/metrics/series"
	"github.com/longhaul-tests/longhaul/internal/store"
)

func TestARecorderThatStartsOverAddsToTheSeriesAndLeavesAGap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, err := store.Open(t.TempDir())
		require.NoError(t, err)
		run := machine.Run{Workspace: machine.Workspace(t.TempDir()), Store: s, Keys: store.AttemptOf("r", 1)}
		require.NoError(t, os.MkdirAll(run.Path("steps", "own"), 0o700))
		for range 2 {
			r := NewRecorder(run, "own")
			r.Record(time.Millisecond, nil)
			require.NoError(t, AwaitMeasuring(t.Context(), run, []string{"own"}))
			time.Sleep(3500 * time.Millisecond)
			r.Record(0, errors.New("refused"))
			require.NoError(t, r.Save(t.Context()))
			time.Sleep(6500 * time.Millisecond)
		}
		var seconds [][4]int64
		for chunk := 1; chunk <= 2; chunk++ {
			content, err := s.Get(t.Context(), run.Keys.Series("own").Key(chunk))
			require.NoError(t, err)
			for line := range bytes.Lines(content) {
				var one series.Sample
				require.NoError(t, json.Unmarshal(line, &one))
				if one.Kind == series.Second {
					seconds = append(seconds, [4]int64{one.From, one.To, one.Requests, one.Failures})
				}
			}
		}
		assert.Equal(t, [][4]int64{
			{0, 1000, 1, 0}, {1000, 3000, 0, 0}, {3000, 3500, 1, 1},
			{10000, 11000, 1, 0}, {11000, 13000, 0, 0}, {13000, 13500, 1, 1},
		}, seconds)
	})
}
