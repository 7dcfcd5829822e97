package local

import (
	"context"
	"os"
	"os/exec"

	"github.com/shirou/gopsutil/v4/mem"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
)

// What an idle node takes beside its object store. Ray starts a worker for each CPU.
const nodeMB, workerMB = 200, 50

// checkRoom refuses a shape that would not fit in the machine's memory at its largest.
func checkRoom(ctx context.Context, config protocol.LocalCluster) error {
	memory, err := mem.VirtualMemoryWithContext(ctx)
	if err != nil || config.Head == nil {
		return verdict.OfMachine(err)
	}
	size := func(n protocol.LocalNode) int { return nodeMB + n.ObjectStoreMB + *n.CPUs*workerMB }
	need := size(*config.Head)
	for _, group := range config.WorkerGroups {
		need += group.MaxWorkers * size(group.LocalNode)
	}
	if have := int(memory.Total >> 20); need > have {
		return verdict.Newf(result.ExitCluster, "the cluster's %d nodes need about %d GB of memory, and this machine has %d: choose a smaller size, or a kuberay cluster",
			config.MaxNodes, need>>10+1, have>>10)
	}
	return nil
}

// sharingStorage gives what to put before a command so that it has /mnt/cluster_storage. Unless
// that exists, it is a folder of the run's, mounted where only the cluster's processes see it.
func sharingStorage(ctx context.Context, folder string) ([]string, error) {
	if disk.Exists(protocol.ClusterStorage) {
		return nil, nil
	}
	// What /mnt has is mounted again, from the working directory, which still is the folder that was covered.
	const mount = `(cd /mnt && mount -t tmpfs none /mnt && for d in */; do [ ! -d "$d" ] || { mkdir "/mnt/$d" && mount -c --rbind "./$d" "/mnt/$d"; } || exit; done) &&
mkdir ` + protocol.ClusterStorage + ` && mount --bind "$0" ` + protocol.ClusterStorage + ` && exec "$@"`
	prefix := []string{"unshare", "--mount"}
	if os.Geteuid() != 0 {
		prefix = append(prefix, "--map-root-user")
	}
	prefix = append(prefix, "sh", "-c", mount, folder)
	if disk.Mkdir(folder) != nil || exec.CommandContext(ctx, prefix[0], append(prefix[1:], "true")...).Run() != nil {
		return nil, verdict.New(result.ExitCluster, "the test needs "+protocol.ClusterStorage+", which longhaul can provide only on Linux, where unshare is allowed: create that folder")
	}
	return prefix, nil
}
