package inject

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/cluster"
	"github.com/longhaul-tests/longhaul/internal/cluster/kuberay"
	"github.com/longhaul-tests/longhaul/internal/kube"
	"github.com/longhaul-tests/longhaul/internal/kube/manifest"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/timeout"
	"github.com/longhaul-tests/longhaul/internal/ray/programs"
)

// partition adds a container to a node's pod that drops the packets of Ray's other pods, and ends
// by itself. Kubernetes takes a container's name only once, so the fault cannot happen twice.
type partition struct {
	rayFault
	pods kuberay.Cluster
}

func openPartition(r rayFault) (Injector, error) {
	client, err := kube.Open(kuberay.Folder(r.run.Kubernetes()).Site())
	return partition{r, kuberay.Cluster{Client: client}}, err
}

func (p partition) container() string { return "partition-" + manifest.Digest(p.mark()) }

func (p partition) isAdded(pod corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.EphemeralContainers, func(c corev1.EphemeralContainer) bool { return c.Name == p.container() })
}

func (p partition) state(pod corev1.Pod) corev1.ContainerState {
	for _, status := range pod.Status.EphemeralContainerStatuses {
		if status.Name == p.container() {
			return status.State
		}
	}
	return corev1.ContainerState{}
}

func (p partition) Inject(ctx context.Context, slot protocol.Slot) (bool, error) {
	return p.confirmed(ctx, func() (hit bool, at time.Time, err error) {
		policy := poll.Policy{Every: 200 * time.Millisecond, Within: timeout.FaultCall}
		err = policy.Until(ctx, func(ctx context.Context) (bool, error) {
			pod, err := p.pods.PodOf(ctx, *slot.Victim)
			if err != nil {
				return false, err
			} else if !p.isAdded(pod) {
				return false, p.add(ctx, pod, slot)
			}
			log, _ := p.pods.LogText(ctx, pod, corev1.PodLogOptions{Container: p.container()}) // There is none before it starts.
			hit, at = log == "cut\n", time.Now()
			if end := p.state(pod).Terminated; end != nil && end.ExitCode != 0 && !hit {
				return false, noEffect("the pod was not cut off: " + strings.TrimSpace(end.Message+" "+log))
			}
			return hit, nil
		})
		if errors.Is(err, cluster.ErrNodeGone) {
			err = nil
		}
		return hit, at, err
	})
}

func (p partition) add(ctx context.Context, pod corev1.Pod, slot protocol.Slot) error {
	program, err := fs.ReadFile(programs.FS, "partition.py")
	others, listErr := p.pods.Pods(ctx)
	if err := errors.Join(err, listErr); err != nil {
		return err
	}
	command := []string{"python", "-c", manifest.Literal(string(program)), seconds(slot.Lasts())}
	for _, other := range others {
		if other.UID != pod.UID && other.Status.PodIP != "" {
			command = append(command, other.Status.PodIP)
		}
	}
	container := corev1.EphemeralContainerCommon{
		Name: p.container(), Image: kube.Main(pod).Image, ImagePullPolicy: corev1.PullIfNotPresent, Command: command,
		SecurityContext: &corev1.SecurityContext{
			RunAsUser: new(int64(0)), RunAsNonRoot: new(false), Capabilities: &corev1.Capabilities{Add: []corev1.Capability{"NET_ADMIN"}},
		},
	}
	patch, _ := json.Marshal(map[string]any{"spec": map[string]any{"ephemeralContainers": []any{container}}}) // An API type can be encoded.
	_, err = p.pods.Core.Pods(pod.Namespace).Patch(ctx, pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "ephemeralcontainers")
	return apiError("add a container with NET_ADMIN to the pod "+pod.Name, err)
}

func (p partition) Revert(ctx context.Context, job Job) error {
	pod, err := p.pods.PodOf(ctx, *job.Victim)
	if errors.Is(err, cluster.ErrNodeGone) || err == nil && (!p.isAdded(pod) || p.state(pod).Terminated != nil) {
		return nil
	} else if err != nil {
		return err
	}
	// The program is its container's first process, and its end takes the shell with it.
	_ = p.pods.ExecIn(ctx, pod, p.container(), `grep -q NETLINK_NETFILTER /proc/1/cmdline && kill 1`, nil, io.Discard)
	return errors.New("the partition has been told to end")
}

func (p partition) Health(ctx context.Context, job Job) Health {
	if health, hit := p.awaitHit(ctx, job); !hit {
		return health
	}
	if health, over := awaitRevert(ctx, p, job, "is cut off"); !over {
		return health
	}
	return p.recovery(ctx, job, false)
}
