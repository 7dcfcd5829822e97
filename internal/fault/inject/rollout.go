package inject

import (
	"cmp"
	"context"
	"errors"
	"os"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/fault"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/timeout"
	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// Rollout accounts for an upgrade as the step's one fault, whose recovery is the end of rollOut.
// A second call keeps the first one's start.
func (s Step) Rollout(ctx context.Context, in protocol.Call[step.Upgrade], rollOut func() (protocol.Waited, error)) (protocol.Waited, error) {
	const index = 1
	config, folder := in.Config, s.folder(index)
	entry := result.Fault{Step: s.id, Index: index, Kind: "upgrade", Role: "config", Target: cmp.Or(string(config.Config), config.App)}
	if config.Image != "" {
		entry.Role, entry.Target = "image", string(config.Image)
	}
	if _, err := s.run.StepDir(s.id); err != nil {
		return protocol.Waited{}, err
	}
	begun, err := disk.ReadJSON(folder.Sent(), &entry.At)
	if err == nil && !begun {
		entry.At = time.Now().UTC()
		err = s.beginRollout(in, entry.At)
	}
	if err == nil {
		err = store.PutJSON(ctx, s.run.Store, s.run.Keys.Kills(s.id).Key(index), protocol.SlotOutcome{Fault: &entry})
	}
	if err != nil {
		return protocol.Waited{}, err
	}
	waited, err := rollOut()
	if err != nil {
		return waited, err
	}
	ended := protocol.Recovery{Index: index, AfterS: time.Since(entry.At).Round(100 * time.Millisecond).Seconds()}
	entry.RecoveredAfterS = &ended.AfterS
	waited.Output.Faults = []result.Fault{entry}
	if config.ExpectsFailure() {
		err = disk.Replace(s.run.FailedRollout(), nil, disk.Private)
	} else {
		err = os.RemoveAll(s.run.FailedRollout())
	}
	return waited, errors.Join(err, disk.WriteJSON(folder.Outcome(), ended), store.PutJSON(ctx, s.run.Store, s.run.Keys.Recovery(s.id, index), ended))
}

// beginRollout tells the monitor. A new image takes the head away, and a new config explains no death.
func (s Step) beginRollout(in protocol.Call[step.Upgrade], at time.Time) error {
	folder := s.folder(1)
	notice := fault.Notice{Control: in.Config.Image != "", Folder: folder, Until: at.Add(cmp.Or(in.Timeout.Std(), timeout.ClusterWatch))}
	return errors.Join(disk.Mkdir(string(folder)), notice.Give(string(s.run.Workspace)), disk.WriteJSON(folder.Sent(), at))
}
