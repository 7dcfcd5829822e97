package machine

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAbsencesAreAddedUpOnce(t *testing.T) {
	w := NewWorkspace(t.TempDir(), "run", 1)
	require.NoError(t, w.Create())
	now := time.Now()
	w.Attend(time.Second)
	assert.Zero(t, w.AbsentSince(now.Add(-time.Hour)))

	for range 2 { // As two workers that come back at once.
		require.NoError(t, os.Chtimes(w.Path("processes", ".lease"), now, now.Add(-30*time.Minute)))
		w.Attend(0)
	}
	assert.InDelta(t, 30, w.AbsentSince(now.Add(-time.Hour)).Minutes(), 1)
	assert.InDelta(t, 10, w.AbsentSince(now.Add(-10*time.Minute)).Minutes(), 1)
}
