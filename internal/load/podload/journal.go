package podload

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/longhaul-tests/longhaul/internal/load/driver"
	"github.com/longhaul-tests/longhaul/internal/protocol/timeout"
)

// Kubernetes serves only the newest file of a pod's log, so a rotation takes the samples that nobody
// has read yet. The leader therefore keeps them in a journal too, one on each line.
const (
	journalFile      = scratchDir + "/journal"
	journalContainer = "journal"
)

// addJournal also adds a container in which the journal can be read after the generator has ended.
// In an image with no shell that one fails, and lost samples are unmeasured time.
func addJournal(pod *corev1.Pod) {
	generator := &pod.Spec.Containers[0]
	generator.Env = append(generator.Env, corev1.EnvVar{Name: driver.JournalVariable, Value: journalFile})
	small := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1m"), corev1.ResourceMemory: resource.MustParse("16Mi")}
	most := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("500m"), corev1.ResourceMemory: resource.MustParse("128Mi")}
	pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{
		Name: journalContainer, Image: generator.Image, ImagePullPolicy: generator.ImagePullPolicy, SecurityContext: generator.SecurityContext,
		Command:      []string{"sh", "-c", "trap exit TERM; while :; do sleep 3600 & wait; done"},
		Resources:    corev1.ResourceRequirements{Requests: small, Limits: most},
		VolumeMounts: []corev1.VolumeMount{{Name: "scratch", MountPath: scratchDir, ReadOnly: true}},
	})
}

// readJournal takes the leader's samples that follow the last one taken.
func (t *tail) readJournal(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, timeout.LoadPodJournal)
	defer cancel()
	reader, writer := io.Pipe()
	defer func() { _ = reader.Close() }()
	script := fmt.Sprintf("tail -n +%d %s", t.out.NextLine(string(t.leader.UID)), journalFile)
	go func() { _ = writer.CloseWithError(t.ExecIn(ctx, t.leader, journalContainer, script, nil, writer)) }()
	for lines := bufio.NewReader(reader); ; {
		line, err := lines.ReadString('\n')
		if err == nil {
			err = t.out.Take(string(t.leader.UID), strings.TrimSuffix(line, "\n"))
		}
		if err != nil {
			if err != io.EOF { //nolint:errorlint // A pipe gives it bare, and a lost stream wraps one.
				_ = t.out.Logf("The samples that the pod's log lacks cannot be read: %v", err) // The gap shows in the samples.
			}
			return
		}
	}
}
