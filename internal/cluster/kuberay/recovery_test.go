package kuberay

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

func TestALaterKillDoesNotShiftTheBlameToKubernetes(t *testing.T) {
	inRay, missing, began := Lack{Reason: "a replica", InRay: true}, Lack{Reason: "a pod"}, time.Now()
	var seen history
	assert.Equal(t, missing, seen.culprit(missing, began, 5*time.Minute))
	seen.add(inRay, began)
	seen.add(missing, began.Add(time.Second))
	assert.Equal(t, inRay, seen.culprit(missing, began.Add(20*time.Second), 5*time.Minute))
	assert.Equal(t, missing, seen.culprit(missing, began.Add(3*time.Minute), 5*time.Minute))
}

func TestARecoveryThatNobodySawCountsOnlyWithinTheLimit(t *testing.T) {
	var kill protocol.Kill
	kill.Config.RecoverWithin = step.Duration(time.Minute)
	assert.Equal(t, protocol.Recovery{AfterS: 60, Untimed: true}, untimed(protocol.Recovery{AfterS: 60}, kill))
	assert.Equal(t, result.ExitUnmeasured, untimed(protocol.Recovery{AfterS: 60.1}, kill).Code)
}
