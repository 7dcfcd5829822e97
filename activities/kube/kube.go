// Package kube has the activities on Kubernetes: a kuberay cluster's life.
package kube

import (
	"context"
	"path/filepath"

	"github.com/longhaul-tests/longhaul/internal/cluster/kuberay"
	"github.com/longhaul-tests/longhaul/internal/kube"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/machine/proc"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/store/logship"
	"github.com/longhaul-tests/longhaul/step"
)

// Register adds the activities to a machine's worker.
func Register(r machine.Registry, h machine.Host) {
	a := activities{h}
	machine.Register(r, protocol.PrepareKubernetes, a.prepare)
	machine.Register(r, protocol.StartKubeRay, a.startCluster)
	machine.Register(r, protocol.WatchKubeRay, a.watchCluster)
	machine.Register(r, protocol.CleanUpKubernetes, a.cleanUp)
}

type activities struct{ host machine.Host }

// site is a run, on its machine and in Kubernetes.
type site struct {
	run    machine.Run
	folder kuberay.Folder
	kuberay.Cluster
}

func (a activities) open(env step.Env) (site, error) {
	run, err := a.host.Open(env)
	if err != nil {
		return site{}, err
	}
	s := site{run: run, folder: kuberay.Folder(run.Kubernetes())}
	s.Client, err = kube.Open(s.folder.Site())
	return s, err
}

func (s site) gateway() proc.Process { return s.run.Processes().Process("gateway") }

// log ships the archive of the pods' logs and events.
func (s site) log() logship.Shipper {
	files := func() map[string]string {
		found := s.folder.Archive().Files()
		for _, gateway := range (machine.Line{First: s.gateway()}).Members() {
			found[filepath.Base(string(gateway))+".log"] = gateway.Output()
		}
		return found
	}
	return logship.Shipper{Store: s.run.Store, Chunks: s.run.Keys.ClusterLog(), Cursor: s.run.KubernetesLogCursor(), Files: files}
}

func show(ctx context.Context, message string) { machine.Show(ctx, protocol.Live{Message: message}) }
