package podload

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/longhaul-tests/longhaul/internal/kube/manifest"
	"github.com/longhaul-tests/longhaul/internal/load/driver"
	"github.com/longhaul-tests/longhaul/internal/load/request"
	"github.com/longhaul-tests/longhaul/internal/load/runner"
	"github.com/longhaul-tests/longhaul/internal/load/tool"
	"github.com/longhaul-tests/longhaul/internal/machine/reexec"
	"github.com/longhaul-tests/longhaul/internal/protocol/timeout"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
)

// A pod reads its job and the finish request from its own annotations, which
// Kubernetes shows it as files. So it needs no port and no credentials.
const (
	stepLabel        = "longhaul/step"
	jobAnnotation    = "longhaul/job"
	finishAnnotation = "longhaul/finish"

	controlDir = "/longhaul/control"
	scratchDir = "/longhaul/scratch"
)

// suffix tells the objects of this load from those of the run's other steps.
func (r *relay) suffix() string { return "-load-" + manifest.Digest(r.job.StepID) }

func (r *relay) selector() string {
	return r.Run.Selector(manifest.RoleLoad) + "," + stepLabel + "=" + manifest.Digest(r.job.StepID)
}

func (r *relay) paths() driver.Paths {
	control, name := driver.At(controlDir), r.job.Config.Tool
	return driver.Paths{
		Settings: control.Path(driver.JobFile), Stop: control.StopPath(), Files: "/longhaul/" + name, Scratch: scratchDir + "/" + name,
	}
}

// createShared makes what all the load's pods mount or read.
func (r *relay) createShared(ctx context.Context) error {
	secret := &corev1.Secret{ObjectMeta: r.Run.Meta(r.suffix(), ""), StringData: map[string]string{}}
	for _, variable := range r.job.Config.Secrets() {
		secret.StringData[variable] = os.Getenv(variable)
	}
	secret.APIVersion, secret.Kind = "v1", "Secret"
	if len(secret.StringData) > 0 {
		if _, err := r.Create(ctx, secret); err != nil {
			return err
		}
		r.hasSecret = true
	}
	return r.createFiles(ctx)
}

func (r *relay) createFiles(ctx context.Context) error {
	byPath, err := r.driver.Files(r.job)
	if err != nil || len(byPath) == 0 {
		return err
	}
	files := map[string][]byte{}
	for i, name := range slices.Sorted(maps.Keys(byPath)) {
		key := strconv.Itoa(i) // A key cannot have a slash, or most other characters.
		if len(byPath) == 1 && name == request.BodyCopy {
			key = name // As in the ConfigMap of a load that an earlier release began.
		}
		r.files, files[key] = append(r.files, corev1.KeyToPath{Key: key, Path: name}), byPath[name]
	}
	if !manifest.FitsConfigMap(files) {
		return verdict.New(result.ExitInvalidInput,
			"the locustfile's folder or the request's body, with longhaul's plugin, is more than the 1 MiB that a ConfigMap holds")
	}
	_, err = r.Create(ctx, r.Run.ConfigMap(r.suffix(), files))
	return err
}

// leader is the pod that prints the samples.
func (r *relay) leader() *corev1.Pod {
	pod := r.pod("", r.driver.Leader(driver.Job{Config: r.job.Config, Start: r.out.Start()}, r.paths()))
	if r.copiesBinary() {
		pod.Spec.Containers[0].Command = []string{"sh", "-c", fmt.Sprintf(`until [ -x %s ]; do sleep 0.2; done; exec %[1]s "$@"`, copied), "sh"}
	}
	addJournal(pod)
	return pod
}

// followers are the load's workers. Their names go with the leader's UID, since they serve no other.
func (r *relay) followers(leader corev1.Pod) []*corev1.Pod {
	pods := make([]*corev1.Pod, r.job.Config.Workers)
	for i := range pods {
		command := r.driver.Follower(r.job, r.paths(), leader.Status.PodIP)
		command.Settings = []byte(leader.Annotations[jobAnnotation])
		pods[i] = r.pod(fmt.Sprintf("-%.4s-%d", leader.UID, i+1), command)
	}
	return pods
}

func (r *relay) pod(suffix string, command driver.Command) *corev1.Pod {
	config, paths := r.job.Config, r.paths()
	pod := r.Run.Pod(r.suffix()+suffix, manifest.RoleLoad, cmp.Or(config.Image, r.RayImage), config.Pod)
	pod.Labels[stepLabel], pod.Annotations[jobAnnotation] = manifest.Digest(r.job.StepID), string(command.Settings)
	// The load ends by itself even if nobody comes back for it.
	if !r.Run.Expires.IsZero() {
		pod.Spec.ActiveDeadlineSeconds = new(max(int64(time.Until(r.Run.Expires).Seconds()), 1))
	}
	container := &pod.Spec.Containers[0]
	for _, arg := range command.Args {
		container.Args = append(container.Args, manifest.Literal(arg))
	}
	mount := func(dir string, source corev1.VolumeSource) {
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: path.Base(dir), VolumeSource: source})
		container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: path.Base(dir), MountPath: dir})
	}
	asFile := func(annotation, file string) corev1.DownwardAPIVolumeFile {
		field := &corev1.ObjectFieldSelector{FieldPath: "metadata.annotations['" + annotation + "']"}
		return corev1.DownwardAPIVolumeFile{Path: path.Base(file), FieldRef: field}
	}
	mount(scratchDir, corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}})
	mount(controlDir, corev1.VolumeSource{DownwardAPI: &corev1.DownwardAPIVolumeSource{
		Items: []corev1.DownwardAPIVolumeFile{asFile(jobAnnotation, paths.Settings), asFile(finishAnnotation, paths.Stop)},
	}})
	shared := corev1.LocalObjectReference{Name: r.Run.Name + r.suffix()}
	if r.hasSecret {
		container.EnvFrom = []corev1.EnvFromSource{{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: shared}}}
	}
	if len(r.files) > 0 {
		mount(paths.Files, corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: shared, Items: r.files}})
	}
	for _, name := range slices.Sorted(maps.Keys(command.Env)) {
		container.Env = append(container.Env, corev1.EnvVar{Name: name, Value: command.Env[name]})
	}
	container.WorkingDir = command.Dir
	return pod
}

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
		return err
	}
	script := fmt.Sprintf(`cat >%s.$$ && [ "$(wc -c <%[1]s.$$)" -eq %d ] && chmod +x %[1]s.$$ && mv %[1]s.$$ %[1]s`, copied, binary.Size())
	ctx, cancel := context.WithTimeout(ctx, timeout.Kubernetes)
	defer cancel()
	return r.Exec(ctx, pod, script, binary, io.Discard)
}
