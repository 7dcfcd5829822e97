package kube

import (
	"context"
	"fmt"
	"path/filepath"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/cluster/kuberay"
	"github.com/longhaul-tests/longhaul/internal/kube"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/result"
)

var goneBefore = &protocol.Miss{Reason: "something else deleted the victim first", Infra: true}

func (s site) killFolder(stepID string, index int) kuberay.KillFolder {
	return kuberay.KillFolder(s.run.Path("steps", stepID, "kill-"+strconv.Itoa(index)))
}

// deleteVictim deletes the pod with the victim's UID, or records a miss. A second
// call waits for the first, and then finds its outcome or takes up where that ended.
func (a activities) deleteVictim(ctx context.Context, kill protocol.Kill) (outcome protocol.KillOutcome, err error) {
	s, err := a.open(kill.Env)
	if err != nil {
		return outcome, err
	}
	dir, err := s.run.StepDir(kill.StepID)
	if err != nil {
		return outcome, err
	}
	lock, err := disk.Lock(ctx, filepath.Join(dir, "kill.lock"))
	if err != nil {
		return outcome, err
	}
	defer func() { _ = lock.Close() }()
	key := s.run.Keys.Kills(kill.StepID).Key(kill.Index)
	if found, err := store.GetJSON(ctx, s.run.Store, key, &outcome); found || err != nil {
		return outcome, err
	}
	var at time.Time
	if kill.Miss == nil {
		if at, kill.Miss, err = s.strike(ctx, kill); err != nil {
			return outcome, err
		}
	}
	if kill.Miss != nil && kill.Victim != nil {
		if err := s.timers(kill.StepID, kill.Index).Latest().Stop(ctx, 0); err != nil {
			return outcome, err
		}
	}
	line := ""
	if victim := kill.Victim; kill.Miss == nil {
		outcome.Fault = &result.Fault{
			Step: kill.StepID, Index: kill.Index, Role: kill.Role, At: at.UTC(),
			Namespace: victim.Namespace, Pod: victim.Name, UID: victim.UID, Node: victim.Node,
		}
		line = fmt.Sprintf("=== kill %d at %s: the %s %s\n", kill.Index, at.UTC().Format(time.RFC3339), kill.Role, victim.Name)
	} else {
		outcome.Missed = &result.MissedFault{Step: kill.StepID, Index: kill.Index, Role: kill.Role, Due: kill.Due.UTC(), Reason: kill.Miss.Reason}
		outcome.Infra, line = kill.Miss.Infra, fmt.Sprintf("=== kill %d was missed: %s\n", kill.Index, kill.Miss.Reason)
	}
	if err := store.PutJSON(ctx, s.run.Store, key, outcome); err != nil {
		return outcome, err
	}
	if s.logKill(kill.StepID, line) == nil {
		_ = s.run.StepLog(kill.StepID, s.killLog(kill.StepID)).Ship(ctx) // The recovery ships it again.
	}
	return outcome, nil
}

// strike gives the time of the delete. A file says that one may have been sent: from
// then on a victim that is gone was this kill's, and one that stands is deleted
// however late it is, because the earlier request may still arrive.
func (s site) strike(ctx context.Context, kill protocol.Kill) (at time.Time, miss *protocol.Miss, err error) {
	folder := s.killFolder(kill.StepID, kill.Index)
	sent, err := disk.ReadJSON(folder.Sent(), &at)
	if err != nil {
		return at, nil, err
	}
	stands := false
	look := func() (err error) {
		stands, err = s.stands(ctx, *kill.Victim)
		return err
	}
	if !sent {
		if miss, err = beforeItIsLate(ctx, kill, look); miss == nil && !stands {
			miss = goneBefore
		}
		if miss == nil && err == nil {
			err = s.startTiming(ctx, kill)
		}
		if miss != nil || err != nil {
			return at, miss, err
		}
	}
	err = kube.Retry(ctx, "delete the pod "+kill.Victim.Name, func() error {
		if sent {
			if err := look(); err != nil || !stands {
				return err
			}
		}
		at = time.Now()
		if err := disk.WriteJSON(folder.Sent(), at); err != nil {
			return verdict.OfMachine(err)
		}
		err := s.delete(ctx, kill)
		if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
			if err = nil; !sent {
				miss = goneBefore
			}
		}
		sent = true
		return err
	})
	return at, miss, err
}

// stands says whether the victim is there, with nobody having asked for its deletion.
func (s site) stands(ctx context.Context, victim protocol.Victim) (bool, error) {
	pod, err := s.Core.Pods(victim.Namespace).Get(ctx, victim.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return err == nil && string(pod.UID) == victim.UID && pod.DeletionTimestamp == nil, err
}

// delete sends one request. client-go's own retry would hide that the first had worked.
func (s site) delete(ctx context.Context, kill protocol.Kill) error {
	options := &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: new(types.UID(kill.Victim.UID))}}
	if grace := kill.Config.Grace; grace != nil {
		options.GracePeriodSeconds = new(int64(grace.Std().Seconds()))
	}
	return s.Core.RESTClient().Delete().Namespace(kill.Victim.Namespace).Resource("pods").Name(kill.Victim.Name).
		Body(options).MaxRetries(0).Do(ctx).Error()
}
