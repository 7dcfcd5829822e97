package e2e

import (
	"flag"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var rayBugs = flag.Bool("ray-bugs", false, "run each test in examples/ray-bugs and its control, and not only the first test")

func TestRealBugsOfRayAreCaught(t *testing.T) {
	t.Parallel()
	for i, bug := range []struct {
		name, control string
		code          int
		// says is in the result or, if it is Ray's own account of the bug, in the cluster's logs.
		says string
	}{
		{"failed-rollout", "ray_version=2.39.0", 41, "is unavailable because it failed to deploy"},
		{"batch-size", "trigger=false", 40, "all 50 requests failed (50 requests failed with timeout"},
		{"blocked-replica", "own_health_check=true", 40, "all 70 requests failed (70 requests failed with timeout"},
		{"wrong-model", "ray_version=2.54.0", 40, `\"english\"`},
		{"dropped-replica", "trigger=false", 40, "will not be considered for future requests"},
		{"ignored-drain", "trigger=false", 41, "status 500"},
	} {
		if i > 0 && !*rayBugs {
			break
		}
		t.Run(bug.name, func(t *testing.T) {
			defer heavy(t)()
			u := newUser(t)
			u.setenv("RAY_worker_niceness=0")
			file, err := filepath.Abs("../examples/ray-bugs/" + bug.name + ".yaml")
			require.NoError(t, err)
			run := u.expect(bug.code, "run", file, "--id", "bug", "--json")
			t.Log(run.record().Reason)
			assert.Contains(t, run.stdout.String()+u.expect(0, "logs", "bug", "--cluster").stdout.String(), bug.says)
			if *rayBugs {
				u.expect(0, "run", file, "--set", bug.control)
			}
		})
	}
}
