package podload

import (
	"context"
	"encoding/json"
	"fmt"
	"io"

	corev1 "k8s.io/api/core/v1"

	"github.com/longhaul-tests/longhaul/internal/load/driver"
	"github.com/longhaul-tests/longhaul/internal/load/request"
	"github.com/longhaul-tests/longhaul/internal/load/runner"
	"github.com/longhaul-tests/longhaul/internal/load/tool"
	"github.com/longhaul-tests/longhaul/internal/machine/reexec"
	"github.com/longhaul-tests/longhaul/internal/protocol/timeout"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
)

// copied is where a pod whose image has no longhaul gets one.
const copied = scratchDir + "/longhaul"

func podDriverOf(toolName string) driver.PodDriver {
	if own, ok := runner.Drivers[toolName].(driver.PodDriver); ok {
		return own
	}
	return ownBinary{}
}

// ownBinary runs a driver as on the worker: in a process of longhaul's, in a single pod.
type ownBinary struct{}

func (ownBinary) Files(job driver.Job) (map[string][]byte, error) {
	if job.Config.RequestBodyFile == "" {
		return nil, nil
	}
	body, err := request.Body(job.Config.Request, job.Files)
	return map[string][]byte{request.BodyCopy: body}, err
}

func (ownBinary) Leader(job driver.Job, paths driver.Paths) driver.Command {
	if job.Config.RequestBodyFile != "" {
		job.Files, job.Config.RequestBodyFile = paths.Files, request.BodyCopy
	}
	encoded, _ := json.Marshal(job) // It has come out of JSON.
	return driver.Command{Settings: encoded, Args: []string{runner.RemoteHelper, controlDir}}
}

// Follower is not called, since such a load has no workers.
func (ownBinary) Follower(driver.Job, driver.Paths, string) driver.Command { return driver.Command{} }

func (ownBinary) LocustfileError(driver.Job, int) func(string) string { return nil }

func (r *relay) copiesBinary() bool {
	c := r.job.Config
	return tool.Named(c.Tool).CopiesBinary(string(c.Image), c.Binary)
}

// copyBinary puts longhaul into a pod that waits for it. A second call replaces it by the same.
func (r *relay) copyBinary(ctx context.Context, pod corev1.Pod) error {
	binary, err := reexec.ForLinux(r.job.Config.Binary)
	if err != nil {
		return verdict.New(result.ExitTool, err.Error())
	}
	script := fmt.Sprintf(`cat >%s.$$ && [ "$(wc -c <%[1]s.$$)" -eq %d ] && chmod +x %[1]s.$$ && mv %[1]s.$$ %[1]s`, copied, binary.Size())
	ctx, cancel := context.WithTimeout(ctx, timeout.Kubernetes)
	defer cancel()
	return r.Exec(ctx, pod, script, binary, io.Discard)
}
