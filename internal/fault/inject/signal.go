package inject

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/base/shell"
	"github.com/longhaul-tests/longhaul/internal/cluster"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/timeout"
	"github.com/longhaul-tests/longhaul/step"
)

//go:embed signal.sh
var signalScript string

// What the script's functions print.
const (
	saidHit       = "hit"
	saidUntouched = "untouched"
	saidGone      = "gone"
)

// scriptFor gives the script with a call of one of its functions.
func scriptFor(words ...string) string { return signalScript + shell.Command(words) }

// call runs one of the script's functions where a victim is, and gives the line that it printed.
func (r rayFault) call(ctx context.Context, at protocol.Victim, words ...string) (string, time.Time, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout.FaultCall)
	defer cancel()
	printed, err := r.site.Shell(ctx, r.slot.StepID, at, scriptFor(words...))
	if errors.Is(err, cluster.ErrNodeGone) {
		return saidGone, time.Now(), nil
	}
	return strings.TrimSpace(printed.Text), printed.At, err
}

// identify adds the start time of a victim's process, by which it is known from then on.
func (r rayFault) identify(ctx context.Context, victim protocol.Victim) (protocol.Victim, error) {
	said, _, err := r.call(ctx, victim, "identify", victim.Role, victim.NodeID, strconv.Itoa(victim.PID))
	pid, _, found := strings.Cut(said, ":")
	if victim.PID, _ = strconv.Atoi(pid); err == nil && (!found || victim.PID == 0) {
		err = noVictim(fmt.Sprintf("the process of %s was not found: %s", victim.Name, said))
	}
	victim.UID = said
	return victim, err
}

// mark names the fault where its victim is.
func (r rayFault) mark() string {
	return fmt.Sprintf("%s%d-%s-%d", r.prefix(), r.run.Env.Attempt, r.slot.StepID, r.slot.Index)
}

func (r rayFault) Exists(ctx context.Context, victim protocol.Victim) (bool, error) {
	if disk.Exists(r.folder.Hit()) {
		return false, nil
	}
	said, _, err := r.call(ctx, victim, "status", r.mark(), victim.UID)
	return said == saidUntouched, err
}

// signalOnce runs kill_once or freeze_once.
func (r rayFault) signalOnce(ctx context.Context, victim protocol.Victim, function string, more ...string) (hit bool, at time.Time, err error) {
	said, at, err := r.call(ctx, victim, append([]string{function, r.mark(), victim.UID, victim.Role}, more...)...)
	if err == nil && said != saidHit && said != saidGone {
		err = noEffect("the signal had " + said)
	}
	return said == saidHit, at, err
}

// kill sends SIGKILL to a process, or to all of a node's.
type kill struct{ rayFault }

func (k kill) Inject(ctx context.Context, slot protocol.Slot) (bool, error) {
	return k.confirmed(ctx, func() (bool, time.Time, error) { return k.signalOnce(ctx, *slot.Victim, "kill_once") })
}

func (k kill) Health(ctx context.Context, job Job) Health {
	if health, hit := k.awaitHit(ctx, job); !hit {
		return health
	}
	return k.recovery(ctx, job, true)
}

// freeze sends SIGSTOP. A timer beside the victim sends SIGCONT, whatever becomes of longhaul.
type freeze struct{ rayFault }

func (f freeze) Inject(ctx context.Context, slot protocol.Slot) (bool, error) {
	return f.confirmed(ctx, func() (bool, time.Time, error) {
		return f.signalOnce(ctx, *slot.Victim, "freeze_once", seconds(slot.Lasts()))
	})
}

func (f freeze) Revert(ctx context.Context, job Job) error {
	_, _, err := f.call(ctx, *job.Victim, "thaw", f.mark())
	return err
}

func (f freeze) Health(ctx context.Context, job Job) Health {
	if health, hit := f.awaitHit(ctx, job); !hit {
		return health
	}
	if health, over := awaitRevert(ctx, f, job, "is frozen"); !over {
		return health
	}
	return f.recovery(ctx, job, false)
}

func seconds(d step.Duration) string { return strconv.FormatFloat(d.Std().Seconds(), 'f', -1, 64) }
