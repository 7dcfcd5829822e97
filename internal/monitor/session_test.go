package monitor

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/machine/proc"
	"github.com/longhaul-tests/longhaul/internal/protocol/timeout"
)

func TestAMonitorThatHasStoppedReportingIsStalled(t *testing.T) {
	s, status := Session{files: task.At(t.TempDir())}, machine.Status{Process: proc.Process(t.TempDir())}
	longAgo := time.Now().Add(-2 * timeout.MonitorEnd)
	assert.False(t, s.stalled(status), "it has just started")

	require.NoError(t, os.Chtimes(string(status.Process), longAgo, longAgo))
	assert.True(t, s.stalled(status), "it has never reported")

	require.NoError(t, s.files.WriteOutput(Report{}))
	assert.False(t, s.stalled(status))

	require.NoError(t, os.Chtimes(s.files.Path(task.OutputFile), longAgo, longAgo))
	assert.True(t, s.stalled(status))
}
