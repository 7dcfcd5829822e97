package local

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"regexp"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/cluster"
	"github.com/longhaul-tests/longhaul/internal/protocol"
)

// defaultMaxNodes keeps a local cluster from taking its machine down.
const defaultMaxNodes = 16

var nodeResource = regexp.MustCompile(`^node_\d+$`)

func (localCluster) Scalable() bool                  { return true }
func (localCluster) Grown()                          {}
func (localCluster) Obstacle(context.Context) string { return "" }

// MayGain knows that the nodes differ only in the resource that numbers them.
func (localCluster) MayGain(_ context.Context, resource string, _ float64) (bool, error) {
	return nodeResource.MatchString(resource), nil
}

// Grow tells the program that holds the cluster how many nodes to have.
func (c localCluster) Grow(_ context.Context, _ string, want, have cluster.Size) (string, error) {
	var config protocol.LocalCluster
	if _, err := disk.ReadJSON(c.file(configFile), &config); err != nil {
		return "", err
	}
	most := cmp.Or(config.MaxNodes, max(config.Nodes, defaultMaxNodes))
	if have.Nodes >= most {
		return fmt.Sprintf("its max_nodes is %d", most), nil
	}
	nodes := min(max(want.Nodes, int(math.Ceil(want.CPUs/float64(config.CPUs)))), most)
	return "", disk.WriteJSON(c.file(wantedFile), nodes)
}
