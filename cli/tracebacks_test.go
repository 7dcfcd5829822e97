package cli

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTracebacksAreCountedOnceEach(t *testing.T) {
	const frames = "Traceback (most recent call last):\n  File \"app.py\", line 3, in get\n    pool.get(key)\n"
	log := "==> worker.err <==\n" + frames + "KeyError: 1\n" +
		"==> replica.log <==\nERROR Request failed.\n" + frames + "KeyError: 1\nINFO GET / 500\n" + frames + "KeyError: 2\n" + frames +
		"==> pod/ray <==\nnot an exception\n"
	for line := range strings.Lines(frames + "OSError: full\n") {
		log += "2026-01-02T03:04:05.678Z " + line
	}
	finder := &tracebackFinder{byKey: map[string]*traceback{}}
	for chunk := range slices.Chunk([]byte(log), 7) {
		require.NoError(t, finder.add("cluster", string(chunk)))
	}

	var out strings.Builder
	require.NoError(t, (&app{stdout: &out}).printTracebacks(finder.found))
	assert.Equal(t, "1× in pod/ray:\n"+frames+"OSError: full\n\n2× in replica.log:\n"+frames+"KeyError: 1\n", out.String())
}
