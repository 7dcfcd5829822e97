package ray

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"os"
	"strconv"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/cluster/kuberay"
	"github.com/longhaul-tests/longhaul/internal/cluster/scale"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/timeout"
	"github.com/longhaul-tests/longhaul/internal/ray/rayjob"
)

// defaultMaxNodes keeps a local cluster from taking its machine down.
const defaultMaxNodes = 16

// scale asks for sizes, not for changes, so a second call asks for nothing more.
func (a activities) scale(ctx context.Context, in protocol.Call[protocol.ScaleGoal]) (protocol.Waited, error) {
	run, cluster, client, err := a.open(in.Env, in.StepID)
	if err != nil {
		return protocol.Waited{}, err
	}
	access, err := rayjob.AccessOf(run)
	if err != nil {
		return protocol.Waited{}, err
	}
	climb, heardAt := scale.Climb{Goal: in.Config, Cluster: cluster}, time.Now()
	waited, err := await(ctx, func() (waited protocol.Waited, err error) {
		have, err := scale.Measure(ctx, client)
		if err != nil && time.Since(heardAt) > timeout.Dashboard {
			return waited, access.Unanswered(err)
		} else if err == nil {
			heardAt = time.Now()
			waited.Output.Metrics = map[string]any{"cpus": have.CPUs, "nodes": have.Nodes}
			waited.Lacking, err = climb.Next(ctx, have, time.Now())
		}
		return waited, err
	})
	if own, ok := cluster.(kubeRayCluster); ok && err == nil && waited.Lacking == "" {
		_ = os.Remove(own.folder().Growing()) // If it stays, the watch is only more patient.
	}
	return waited, err
}

func (localCluster) Scalable() bool                  { return true }
func (localCluster) Obstacle(context.Context) string { return "" }

// Grow tells the program that holds the cluster how many nodes to have.
func (c localCluster) Grow(_ context.Context, want, have scale.Size) (string, error) {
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

func (kubeRayCluster) Scalable() bool { return true }

func (c kubeRayCluster) folder() kuberay.Folder { return kuberay.Folder(c.run.Kubernetes()) }

// Grow goes through Ray's autoscaler where there is one. That takes no number of nodes.
func (c kubeRayCluster) Grow(ctx context.Context, want, have scale.Size) (string, error) {
	if !disk.Exists(c.folder().Growing()) {
		if err := disk.Replace(c.folder().Growing(), nil, disk.Private); err != nil {
			return "", err
		}
	}
	autoscales, err := c.Autoscales(ctx)
	if err == nil && autoscales && want.Nodes == 0 {
		err = requestCPUs(ctx, c.run, c.stepID, want.CPUs)
	} else if err == nil {
		err = c.Resize(ctx, want.CPUs, want.Nodes)
	}
	if err != nil {
		return "", err
	}
	if nodes, err := c.MostNodes(ctx); err != nil || have.Nodes < nodes {
		return "", err
	}
	return "its worker groups are at their maximum", nil
}

func (c kubeRayCluster) Obstacle(ctx context.Context) string {
	if lack, _, err := c.NodesLack(ctx); err == nil && len(lack.Pending) > 0 {
		return ": " + c.Awaited(ctx, lack.Pending[0])
	}
	if warning := c.OperatorWarning(ctx); warning != "" {
		return ": " + warning
	}
	return ""
}

func (c attachedCluster) Scalable() bool                { return c.AllowScaling }
func (attachedCluster) Obstacle(context.Context) string { return "" }

// Grow takes the nodes that it asks for to be like the largest that is there.
func (c attachedCluster) Grow(ctx context.Context, want, have scale.Size) (string, error) {
	if want.Nodes > 0 {
		want.CPUs = have.CPUs + float64(max(want.Nodes-have.Nodes, 0))*max(have.LargestNode, 1)
	}
	return "", requestCPUs(ctx, c.run, c.stepID, want.CPUs)
}

// requestCPUs runs one job for each number, since only a driver can ask the autoscaler.
func requestCPUs(ctx context.Context, run machine.Run, stepID string, cpus float64) error {
	number := int(math.Ceil(cpus))
	if number == 0 {
		return nil
	}
	job, err := rayjob.Open(run, stepID, stepID+".request-"+strconv.Itoa(number))
	if err == nil {
		err = job.Define("request", map[string]any{"run": rayjob.Prefix(run.Env), "cpus": number}, nil)
	}
	if err != nil {
		return err
	}
	return job.Run(ctx)
}
