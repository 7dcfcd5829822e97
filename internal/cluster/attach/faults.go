package attach

import (
	"context"
	"crypto/rand"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/cluster"
	"github.com/longhaul-tests/longhaul/internal/fault"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/ray/rayjob"
)

// Shell runs a job, which takes some seconds to start.
func (c *attachedCluster) Shell(ctx context.Context, stepID string, at protocol.Victim, script string) (cluster.Printed, error) {
	var answer struct {
		Text string `json:"text"`
		Gone bool   `json:"gone"`
	}
	name := stepID + ".shell-" + strings.ToLower(rand.Text()[:8])
	ranAt, err := rayjob.Ask(ctx, c.run, c.Dashboard(), stepID, name, "on_node", map[string]any{"node": at.NodeID, "script": script}, &answer)
	if err == nil && answer.Gone {
		err = cluster.ErrNodeGone
	}
	return cluster.Printed{Text: answer.Text, At: ranAt}, err
}

// Expect has nobody to tell.
func (*attachedCluster) Expect(context.Context, protocol.Victim, fault.Folder) error { return nil }

// Mend leaves the replacing to the cluster's owner.
func (*attachedCluster) Mend(context.Context, fault.Folder, bool) (cluster.Lack, error) {
	return cluster.Lack{}, nil
}
