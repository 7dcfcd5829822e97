package worker

import (
	"context"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/machine/home"
	"github.com/longhaul-tests/longhaul/internal/protocol"
)

// attempts are the activities that run on a machine's queue. Each has a note with its
// task token, so a restarted worker can hand back those of a killed one at once. That
// only saves time: without it, their heartbeats time out.
type attempts machine.Notes

func attemptsOn(h machine.Host) (attempts, error) {
	dir, err := h.Home.Private("attempts")
	return attempts{Dir: dir, Prefix: home.FolderName(h.Queue) + "@"}, err
}

// note lasts until the function that it returns is called.
func (a attempts) note(token []byte) (forget func()) {
	note, _ := machine.Notes(a).Write(token)
	return note.Done
}

// handBackOrphans fails the attempts that no worker holds, so that they are tried again.
func (a attempts) handBackOrphans(c client.Client) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	killed := temporal.NewApplicationErrorWithOptions("its worker was killed", protocol.WorkerKilled, temporal.ApplicationErrorOptions{NextRetryDelay: time.Millisecond})
	machine.Notes(a).Settle(func(token []byte) bool {
		_ = c.CompleteActivity(ctx, token, nil, killed) // Temporal refuses the token of an attempt that has ended.
		return true
	})
}
