package cli

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"go.temporal.io/api/serviceerror"

	"github.com/longhaul-tests/longhaul/starter"
)

func TestOnlyASlowOrAbsentTemporalIsAskedAgain(t *testing.T) {
	answers := []error{serviceerror.NewDeadlineExceeded("slow"), serviceerror.NewUnavailable("restarting"), starter.ErrExists, nil}
	assert.Equal(t, starter.ErrExists, retryTemporal(t.Context(), func() (err error) {
		err, answers = answers[0], answers[1:]
		return err
	}))
}
