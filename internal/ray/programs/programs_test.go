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

func python(t *testing.T, program string) string {
	if _, err := exec.LookPath("python3"); err != nil && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	output, err := exec.Command("python3", "-B", "-c", program).CombinedOutput()
	require.NoError(t, err, "%s", output)
	return string(output)
}

func TestLocustSeesAFreezeThatBeginsJustAfterAQuickReply(t *testing.T) {
	assert.Equal(t, "[None, 1]\n", python(t, frozenService))
}

// The request to the autoscaler fails, and so does the first of two apps.
const failingCleanup = `
import sys
from unittest.mock import MagicMock
ray = MagicMock()
sys.modules.update({"ray": ray, "ray.util": ray.util, "ray.util.placement_group": ray.util.placement_group})
sys.modules.update(longhaul_request=MagicMock(request=MagicMock(side_effect=TypeError("a float"))))
ray.serve.status().applications = {"a": 1, "b": 1}
ray.serve.delete.side_effect = [TimeoutError("stuck"), None]
from longhaul_leave import main
try:
    main({"run": "r", "placement_groups": ["00"], "actors": [{"name": "x", "ray_namespace": "y"}], "apps": ["a", "b"], "started_serve": False})
except SystemExit:
    print(ray.util.placement_group.remove_placement_group.call_count, ray.kill.call_count, ray.serve.delete.call_count)
`

func TestEachPartOfACleanupGoesOnWithoutTheOthers(t *testing.T) {
	assert.Regexp(t, "autoscaler was not removed: TypeError: a float; the app a was not removed.*\n1 1 2\n$", python(t, failingCleanup))
}
