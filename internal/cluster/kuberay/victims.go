package kuberay

import (
	"os"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/fault"
	"github.com/longhaul-tests/longhaul/internal/kube/manifest"
	"github.com/longhaul-tests/longhaul/internal/protocol"
)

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
	err := disk.Mkdir(f.victims())
	for _, key := range []string{victim.IP, victim.Part} {
		if key != "" && err == nil {
			err = disk.Replace(filepath.Join(f.victims(), key), []byte(kill), disk.Private)
		}
	}
	return err
}

// LastKill gives the latest kill of an IP or a part, and when its delete was sent. With none, that time is zero.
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
