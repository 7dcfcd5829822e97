package workflows

import (
	"testing"
	"time"

	"github.com/stretchr/testify/mock"

	"github.com/longhaul-tests/longhaul/internal/wire"
)

func TestAJobsTimeoutIsNotTheProductsWhileItsClusterCannotBeReached(t *testing.T) {
	h := newHarness(t)
	fake(h, wire.FollowJob, nil)
	fake(h, wire.StopJob, nil)
	h.OnActivity(wire.FollowJob.Name, mock.Anything, mock.Anything).After(2*time.Minute).
		Return(wire.Followed{Ended: true, Stopped: true, Unheard: true, Unreachable: "Kubernetes does not answer"}, nil)
	h.run("{cluster: local, steps: [{job: x, timeout: 1m}]}", 16)
}
