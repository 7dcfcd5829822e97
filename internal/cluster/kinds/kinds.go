// Package kinds lists the kinds of cluster, and opens the one of a run.
package kinds

import (
	"github.com/longhaul-tests/longhaul/internal/cluster"
	"github.com/longhaul-tests/longhaul/internal/cluster/attach"
	"github.com/longhaul-tests/longhaul/internal/cluster/kuberay"
	"github.com/longhaul-tests/longhaul/internal/cluster/local"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
)

// openers has each kind under the JSON name of its field in protocol.Cluster. An opener
// contacts nothing and changes nothing.
var openers = map[protocol.ClusterKind]func(machine.Run) (cluster.Cluster, error){
	protocol.KindLocal:   local.Open,
	protocol.KindAttach:  attach.Open,
	protocol.KindKubeRay: kuberay.Open,
}

// Open gives a run's cluster, of the kind that its claim names.
func Open(run machine.Run) (cluster.Cluster, error) {
	open, known := openers[run.Cluster]
	if !known {
		return nil, verdict.Newf(result.ExitError, "this worker cannot open a cluster of the kind %q", run.Cluster)
	}
	return open(run)
}

// All gives everything that a run may have outside its workspace: its cluster, and its objects
// in Kubernetes. A run can have those with any cluster or with none, as for a load on pods.
func All(run machine.Run) ([]cluster.Cluster, error) {
	var all []cluster.Cluster
	if run.Cluster != protocol.KindNone {
		c, err := Open(run)
		if err != nil {
			return nil, err
		}
		all = append(all, c)
	}
	if run.Env.Kubernetes != nil && run.Cluster != protocol.KindKubeRay {
		all = append(all, kuberay.NewTarget(run))
	}
	return all, nil
}
