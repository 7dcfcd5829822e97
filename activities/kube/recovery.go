package kube

import (
	"context"
	"errors"
	"os"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/cluster/kuberay"
	"github.com/longhaul-tests/longhaul/internal/kube"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/machine/proc"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/result"
)

// firstLookWithin bounds how long a kill waits for the timers of earlier ones.
const firstLookWithin = 15 * time.Second

// timers are the processes that time the recovery from one kill.
func (s site) timers(stepID string, index int) machine.Line {
	return machine.Line{First: s.run.Processes().Process("recovery." + stepID + "." + strconv.Itoa(index))}
}

// startTiming comes before the delete, so that no crash can fall between the two.
func (s site) startTiming(ctx context.Context, kill protocol.Kill) error {
	if err := s.catchUp(ctx, kill); err != nil {
		return err
	}
	folder := s.killFolder(kill.StepID, kill.Index)
	if err := disk.Mkdir(string(folder)); err != nil {
		return err
	}
	job := kuberay.RecoveryJob{Folder: s.folder, Kill: kill}
	if kill.Victim.Part == kuberay.Redis {
		err := kube.Retry(ctx, "read the pod "+kill.Victim.Name, func() error {
			pod, err := s.Core.Pods(kill.Victim.Namespace).Get(ctx, kill.Victim.Name, metav1.GetOptions{})
			if err == nil {
				job.Replacement = kuberay.Replacement(*pod)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	if err := errors.Join(disk.WriteJSON(folder.Job(), job), s.folder.NoteVictim(*kill.Victim, folder)); err != nil {
		return err
	}
	if err := s.run.StartHelper(ctx, s.timers(kill.StepID, kill.Index).First, kuberay.RecoveryHelper, string(folder)); err != nil {
		return err
	}
	return s.keepTiming(ctx, kill.StepID, kill.Index)
}

// catchUp lets the successors of lost timers see the cluster before the next kill,
// whose damage they would take for that of their own.
func (s site) catchUp(ctx context.Context, next protocol.Kill) error {
	giveUpAt := time.Now().Add(firstLookWithin)
	for index := 1; index < next.Index; index++ {
		folder := s.killFolder(next.StepID, index)
		err := poll.Until(ctx, 100*time.Millisecond, func() (bool, error) {
			if disk.Exists(folder.Outcome()) || !disk.Exists(folder.Sent()) {
				return true, nil
			}
			err := s.keepTiming(ctx, next.StepID, index)
			return !disk.Exists(folder.Unwatched()) || time.Now().After(giveUpAt), err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// keepTiming replaces a timer that was lost, and tells its successor so.
func (s site) keepTiming(ctx context.Context, stepID string, index int) error {
	folder := s.killFolder(stepID, index)
	if disk.Exists(folder.Outcome()) {
		return nil
	}
	return s.run.Revive(ctx, s.timers(stepID, index), kuberay.RecoveryHelper, string(folder), func() error {
		return disk.Replace(folder.Unwatched(), nil, disk.Private)
	})
}

// awaitRecovery stores and returns the outcomes that the helpers have reached. A
// second call finds them in the store.
func (a activities) awaitRecovery(ctx context.Context, in protocol.RecoveryInput) (recoveries []protocol.Recovery, err error) {
	s, err := a.open(in.Env)
	if err != nil {
		return nil, err
	}
	err = poll.Until(ctx, 250*time.Millisecond, func() (bool, error) {
		for _, index := range in.Open {
			recovery, err := s.takeRecovery(ctx, in.StepID, index)
			if err != nil {
				return false, err
			}
			if recovery != nil {
				recoveries = append(recoveries, *recovery)
			}
		}
		return len(recoveries) > 0 || !in.Until.IsZero() && time.Now().After(in.Until), nil
	})
	if err == nil && len(recoveries) > 0 {
		err = s.run.StepLog(in.StepID, s.killLog(in.StepID)).Ship(ctx)
	}
	return recoveries, err
}

// takeRecovery gives nil while the cluster is not whole.
func (s site) takeRecovery(ctx context.Context, stepID string, index int) (*protocol.Recovery, error) {
	var recovery protocol.Recovery
	key, timers := s.run.Keys.Recovery(stepID, index), s.timers(stepID, index)
	timer := timers.Latest()
	state, err := timer.State()
	if err != nil || state.Phase == proc.Running {
		show(ctx, disk.LastLine(timer.Output()))
		return nil, err
	}
	if stored, err := store.GetJSON(ctx, s.run.Store, key, &recovery); stored || err != nil {
		return &recovery, err
	}
	if err := s.keepTiming(ctx, stepID, index); err != nil || timers.Latest() != timer || timer != timers.First && state.Phase == proc.NotStarted {
		return nil, err
	}
	if found, err := disk.ReadJSON(s.killFolder(stepID, index).Outcome(), &recovery); err != nil {
		return nil, err
	} else if !found {
		return nil, verdict.Newf(result.ExitLost, "the process that times the recovery from kill %d was lost: %s", index, disk.LastLine(timer.Output()))
	}
	if err := store.PutJSON(ctx, s.run.Store, key, recovery); err != nil {
		return nil, err
	}
	var timeline []byte
	for _, member := range timers.Members() {
		output, _ := os.ReadFile(member.Output()) // The figure is stored; this is only commentary.
		timeline = append(timeline, output...)
	}
	return &recovery, s.logKill(stepID, string(timeline))
}
