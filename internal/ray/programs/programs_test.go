package programs

import (
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// One good request takes 2 ms. The user's next one hangs, and times out a second later.
const frozenService = `
import sys, time
from types import SimpleNamespace
from unittest.mock import MagicMock

sys.modules.update(gevent=MagicMock(), longhaul_locust_job=MagicMock(JOB={"locustfile": ""}))
sys.modules.update(longhaul_locust_pulse=MagicMock(FROZEN_AFTER_S=60))
from longhaul_locust_outage import Trailing
from longhaul_locust_recorder import Recorder

recorder = Recorder()
recorder.start = 0
time.time = lambda: 2.204
recorder.count(None, 2)
time.time = lambda: 3.205
recorder.count(SimpleNamespace(cause="timeout"), 1000)
trailing = Trailing()
print([trailing.of(second).get("trailing_failures") for second in recorder._seconds.values()])
`

func TestLocustSeesAFreezeThatBeginsJustAfterAQuickReply(t *testing.T) {
	if _, err := exec.LookPath("python3"); err != nil && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	output, err := exec.Command("python3", "-B", "-c", frozenService).CombinedOutput()
	require.NoError(t, err, "%s", output)
	assert.Equal(t, "[None, 1]\n", string(output))
}
