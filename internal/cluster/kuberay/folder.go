package kuberay

import (
	"errors"
	"os"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/fault"
	"github.com/longhaul-tests/longhaul/internal/kube"
	"github.com/longhaul-tests/longhaul/internal/kube/manifest"
	"github.com/longhaul-tests/longhaul/internal/protocol"
)

const (
	siteFile      = "site.json"
	addressesFile = "gateway.json"
)

// Folder holds what a run keeps of Kubernetes, in its workspace.
type Folder string

// Site is the path of the kube.Site.
func (f Folder) Site() string { return filepath.Join(string(f), siteFile) }

// Token is the path of the token that the gateway asks of the dashboard's clients.
func (f Folder) Token() string { return filepath.Join(string(f), "token") }

// Addresses is the path of the gateway's Addresses, once it listens.
func (f Folder) Addresses() string { return filepath.Join(string(f), addressesFile) }

// Deployed is the path of a file that exists once the cluster has had apps.
func (f Folder) Deployed() string { return filepath.Join(string(f), "deployed") }

// Growing is the path of a file that exists while a step scales the cluster.
func (f Folder) Growing() string { return filepath.Join(string(f), "growing") }

// Archive holds the logs and events.
func (f Folder) Archive() kube.Archive { return kube.Archive(filepath.Join(string(f), "logs")) }

// The parts of a cluster by which a victim can be looked up, beside its IP.
const (
	Head  = "head"
	Redis = "redis"
)

// PartOf gives Head, Redis for the one that longhaul made for this run, or "".
func (c Cluster) PartOf(pod corev1.Pod) string {
	switch {
	case IsHead(pod) && (c.Ray == nil || c.isNode(pod)):
		return Head
	case c.OwnRedis && pod.Labels[manifest.RunLabel] == c.Run.Name && pod.Labels[manifest.RoleLabel] == manifest.RoleRedis:
		return Redis
	default:
		return ""
	}
}

func (f Folder) victims() string { return filepath.Join(string(f), "victims") }

// NoteVictim comes before the delete, so that whoever misses the pod can tell that the run took it.
func (f Folder) NoteVictim(victim protocol.Victim, kill fault.Folder) error {
	err := errors.Join(disk.Mkdir(string(f)), disk.Mkdir(f.victims()))
	for _, key := range []string{victim.IP, victim.NodeID, victim.Part} {
		if key != "" && err == nil {
			err = disk.Replace(filepath.Join(f.victims(), key), []byte(kill), disk.Private)
		}
	}
	return err
}

// LastKill gives the latest kill of an IP, a node of Ray's or a part, and when its delete was sent. With none, that time is zero.
func (f Folder) LastKill(key string) (kill fault.Folder, sent time.Time) {
	if path, err := os.ReadFile(filepath.Join(f.victims(), key)); err == nil {
		kill = fault.Folder(path)
		_, _ = disk.ReadJSON(kill.Sent(), &sent) // Without it, no delete was sent.
	}
	return kill, sent
}

// AwaitsRedis says that the run has killed its own Redis, and the recovery is not judged yet.
func (f Folder) AwaitsRedis() bool {
	kill, sent := f.LastKill(Redis)
	return !sent.IsZero() && !disk.Exists(kill.Outcome())
}
