package cluster

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/ray"
	"github.com/longhaul-tests/longhaul/internal/ray/serveconfig"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// Upgrader is a cluster that can be replaced by one with another image, while it serves.
type Upgrader interface {
	// SwitchImage asks for that on behalf of a step, as often as it is called, and says what is still
	// lacking. A rollout that has failed gives a verdict of ExitStepFailed.
	SwitchImage(ctx context.Context, stepID string, image step.Image) (lacking string, err error)
}

// Upgrade rolls out a version, and waits for the end that the step expects. A second call asks for the same.
func Upgrade(ctx context.Context, c Cluster, in protocol.Call[step.Upgrade]) (protocol.Waited, error) {
	rollOut := upgradeApps
	if in.Config.Image != "" {
		rollOut = upgradeImage
	}
	waited, err := rollOut(ctx, c, in)
	waited.Output.Metrics = nil // Those of `serve` are not an upgrade's.
	switch code, reason := verdict.Of(err); {
	case !in.Config.ExpectsFailure():
		return waited, err
	case err == nil:
		return waited, step.Failed("the rollout succeeded, and the test expects it to fail")
	case code == result.ExitStepFailed:
		waited.Lacking, waited.Output.Note = "", "it failed as expected: "+reason
		return waited, nil
	default:
		return waited, err
	}
}

func upgradeImage(ctx context.Context, c Cluster, in protocol.Call[step.Upgrade]) (protocol.Waited, error) {
	upgrader, ok := c.(Upgrader)
	client, err := c.Dashboard().Client()
	if !ok {
		err = verdict.OfTest("its kind of cluster has no image")
	}
	if err != nil {
		return protocol.Waited{}, err
	}
	return await(ctx, func() (waited protocol.Waited, err error) {
		if waited.Lacking, err = upgrader.SwitchImage(ctx, in.StepID, in.Config.Image); waited.Lacking != "" || err != nil {
			return waited, err
		}
		version, _, err := client.Version(ctx)
		waited.Output.Environment = map[string]string{"ray_version after " + in.StepID: version}
		return waited, err
	})
}

func upgradeApps(ctx context.Context, c Cluster, in protocol.Call[step.Upgrade]) (protocol.Waited, error) {
	call := protocol.Call[step.Serve]{Env: in.Env, StepID: in.StepID, Timeout: in.Timeout, Config: in.Config.Serve}
	return deploy(ctx, c, call, true)
}

// sentApp is the latest config of an app that a step has sent.
type sentApp struct{ StepID, Digest string }

// noteSent refuses an upgrade that would change no app of the run's, since that would pass with nothing tested.
func noteSent(ctx context.Context, w machine.Workspace, stepID string, config serveconfig.Config, isUpgrade bool) error {
	lock, err := disk.Lock(ctx, w.Path("deploy.lock"))
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()
	sent := map[string]sentApp{}
	path := w.Path("sent-apps.json")
	if _, err := disk.ReadJSON(path, &sent); err != nil {
		return verdict.OfMachine(err)
	}
	running, err := w.Apps()
	changes := false
	for _, app := range config.Applications {
		encoded, _ := json.Marshal(app) // It is about to be sent as JSON.
		now, before := sentApp{stepID, fmt.Sprintf("%x", sha256.Sum256(encoded))}, sent[app.Name()]
		changes = changes || slices.Contains(running, app.Name()) && (before == now || before.Digest != now.Digest)
		sent[app.Name()] = now
	}
	if err != nil {
		return verdict.OfMachine(err)
	} else if isUpgrade && !changes {
		return verdict.OfTest("the upgrade changes no app that an earlier step has deployed")
	}
	return verdict.OfMachine(disk.WriteJSON(path, sent))
}

// stillStopping says how many of the apps' replicas are on their way out, or gives "".
func stillStopping(status ray.ServeStatus, config serveconfig.Config) string {
	old := 0
	for _, app := range config.Applications {
		for _, deployment := range status.Applications[app.Name()].Deployments {
			for _, replica := range deployment.Replicas {
				if replica.State == "STOPPING" || replica.State == "UPDATING" {
					old++
				}
			}
		}
	}
	if old == 0 {
		return ""
	}
	return fmt.Sprintf("%d replicas of the old version are still there", old)
}
