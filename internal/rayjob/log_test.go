package rayjob

import (
	"io"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	_ "github.com/longhaul-tests/longhaul/internal/seeded"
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
