package workflows

import (
	"testing"
	"time"

	"github.com/stretchr/testify/mock"

	"github.com/longhaul-tests/longhaul/internal/protocol"
)

func TestAJobsTimeoutIsNotTheProductsWhileItsClusterCannotBeReached(t *testing.T) {
	h := newHarness(t)
	fake(h, protocol.FollowJob, nil)
	fake(h, protocol.StopJob, nil)
	h.OnActivity(protocol.FollowJob.Name, mock.Anything, mock.Anything).After(2*time.Minute).
		Return(protocol.Followed{Ended: true, Stopped: true, Unheard: true, Unreachable: "Kubernetes does not answer"}, nil)
	h.run("{cluster: local, steps: [{job: x, timeout: 1m}]}", 16)
}
