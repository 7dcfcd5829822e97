// Package kube has the activities on Kubernetes: a kuberay cluster's life, and the kills.
package kube

import (
	"context"
	"path/filepath"

	"github.com/longhaul-tests/longhaul/internal/host"
	"github.com/longhaul-tests/longhaul/internal/kube"
	"github.com/longhaul-tests/longhaul/internal/kuberay"
	"github.com/longhaul-tests/longhaul/internal/logship"
	"github.com/longhaul-tests/longhaul/internal/proc"
	"github.com/longhaul-tests/longhaul/internal/wire"
	"github.com/longhaul-tests/longhaul/step"
)

// Register adds the activities to a machine's worker.
func Register(r host.Registry, h host.Host) {
	a := activities{h}
	host.Register(r, wire.PrepareKubernetes, a.prepare)
	host.Register(r, wire.StartKubeRay, a.startCluster)
	host.Register(r, wire.WatchKubeRay, a.watchCluster)
	host.Register(r, wire.CleanUpKubernetes, a.cleanUp)
	host.Register(r, wire.PickVictim, a.pickVictim)
	host.Register(r, wire.DeleteVictim, host.Patient(a.deleteVictim))
	host.Register(r, wire.AwaitRecovery, host.Patient(a.awaitRecovery))
}

type activities struct{ host host.Host }

// site is a run, on its machine and in Kubernetes.
type site struct {
	run    host.Run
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
		for _, gateway := range (host.Line{First: s.gateway()}).Members() {
			found[filepath.Base(string(gateway))+".log"] = gateway.Output()
		}
		return found
	}
	return logship.Shipper{Store: s.run.Store, Chunks: s.run.Keys.ClusterLog(), Cursor: s.run.KubernetesLogCursor(), Files: files}
}

func show(ctx context.Context, message string) { host.Show(ctx, wire.Live{Message: message}) }
