package local

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/cluster"
	"github.com/longhaul-tests/longhaul/internal/fault"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/step"
)

// Shell starts a session of its own, so that the timer of a freeze outlives any signal to the worker's.
func (c localCluster) Shell(ctx context.Context, _ string, _ protocol.Victim, script string) (cluster.Printed, error) {
	temp, err := os.ReadFile(c.ShortTemp())
	if err != nil {
		return cluster.Printed{}, cluster.ErrNodeGone
	}
	cmd := exec.CommandContext(ctx, "sh", "-c", script)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "marks=" + string(temp), "redis_pid_file=" + c.file(redisPIDFile)}
	cmd.Dir, cmd.SysProcAttr = "/", &syscall.SysProcAttr{Setsid: true}
	began := time.Now()
	output, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%w: %s", err, output)
	}
	return cluster.Printed{Text: string(output), At: began}, err
}

// Expect tells the program that holds the cluster. A GCS ends when it loses its Redis.
func (c localCluster) Expect(_ context.Context, victim protocol.Victim, f fault.Folder) error {
	names := map[string][]string{step.TargetNode: {victim.NodeID}, step.TargetGCS: {"gcs"}, step.TargetRedis: {"gcs", "redis"}}[victim.Role]
	err := disk.Mkdir(c.file(expectedDir))
	for i := 0; i < len(names) && err == nil; i++ {
		err = disk.Replace(c.file(expectedDir+"/"+names[i]), []byte(f.Outcome()), disk.Private)
	}
	return err
}

// Mend leaves the replacing to that program.
func (localCluster) Mend(context.Context, fault.Folder, bool) (cluster.Lack, error) {
	return cluster.Lack{}, nil
}

// unwatchedLoss gives the verdict on a node that died unplanned, and was replaced. A monitor would judge that itself.
func (c localCluster) unwatchedLoss() error {
	if reason := strings.TrimSpace(disk.LastLine(c.file(lossesFile))); reason != "" && !c.Monitored {
		return step.Failed("%s", reason)
	}
	return nil
}
