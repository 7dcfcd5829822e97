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
	"github.com/longhaul-tests/longhaul/internal/load/generator"
	"github.com/longhaul-tests/longhaul/internal/load/request"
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

	control    generator.Folder = "/longhaul/control"
	scratchDir                  = "/longhaul/scratch"
	codeDir                     = "/longhaul/locust"
	filesDir                    = "/longhaul/files"
	copied                      = scratchDir + "/longhaul"
	locustCSV                   = scratchDir + "/locust"
)

// suffix tells the objects of this load from those of the run's other steps.
func (r *relay) suffix() string { return "-load-" + manifest.Digest(r.job.StepID) }

func (r *relay) selector() string {
	return r.Run.Selector(manifest.RoleLoad) + "," + stepLabel + "=" + manifest.Digest(r.job.StepID)
}

// copiesBinary says whether the image has no longhaul of its own.
func (r *relay) copiesBinary() bool {
	c := r.job.Config
	return c.Tool == "builtin" && (c.Image == "" || c.Binary != "")
}

// createShared makes what all the load's pods mount or read.
func (r *relay) createShared(ctx context.Context) error {
	secret := &corev1.Secret{ObjectMeta: r.Run.Meta(r.suffix(), ""), StringData: map[string]string{}}
	for _, variable := range r.job.Config.Secrets() {
		secret.StringData[variable] = os.Getenv(variable)
	}
	if secret.APIVersion, secret.Kind = "v1", "Secret"; len(secret.StringData) > 0 {
		if _, err := r.Create(ctx, secret); err != nil {
			return err
		}
		r.hasSecret = true
	}
	if r.job.Config.Tool != "locust" {
		return r.createBody(ctx)
	}
	code, err := generator.Locust{Job: r.job}.Code()
	if err != nil {
		return err
	}
	files := map[string][]byte{}
	for i, name := range slices.Sorted(maps.Keys(code)) {
		// A key cannot have a slash, or most other characters.
		r.codeItems = append(r.codeItems, corev1.KeyToPath{Key: strconv.Itoa(i), Path: name})
		files[strconv.Itoa(i)] = code[name]
	}
	if !manifest.FitsConfigMap(files) {
		return verdict.New(result.ExitInvalidInput, "the locustfile's folder or the request's body, with longhaul's plugin, is more than the 1 MiB that a ConfigMap holds")
	}
	_, err = r.Create(ctx, r.Run.ConfigMap(r.suffix(), files))
	return err
}

// createBody brings the built-in generator its request_body_file.
func (r *relay) createBody(ctx context.Context) error {
	if r.job.Config.RequestBodyFile == "" {
		return nil
	}
	body, err := request.Body(r.job.Config.Request, r.job.Files)
	if err == nil {
		_, err = r.Create(ctx, r.Run.ConfigMap(r.suffix(), map[string][]byte{request.BodyCopy: body}))
	}
	return err
}

// leader is the pod that prints the samples: the built-in generator, or Locust's master.
func (r *relay) leader() *corev1.Pod {
	job := generator.Job{Config: r.job.Config, Start: r.folder.Start()}
	if job.Config.Tool == "locust" {
		locust := generator.Locust{Job: job}
		return r.pod("", locust.Settings(), append(locust.LeaderArgs(locustCSV), "--master", "--expect-workers="+strconv.Itoa(job.Config.Workers)))
	}
	if job.Config.RequestBodyFile != "" {
		job.Files, job.Config.RequestBodyFile = filesDir, request.BodyCopy
	}
	encoded, _ := json.Marshal(job) // It has come out of JSON.
	pod := r.pod("", encoded, []string{generator.PodHelper, string(control)})
	if r.copiesBinary() {
		pod.Spec.Containers[0].Command = []string{"sh", "-c", fmt.Sprintf(`until [ -x %s ]; do sleep 0.2; done; exec %[1]s "$@"`, copied), "sh"}
	}
	return pod
}

// followers are Locust's workers. Their names go with the master's UID, since they serve no other.
func (r *relay) followers(leader corev1.Pod) []*corev1.Pod {
	pods := make([]*corev1.Pod, r.job.Config.Workers)
	for i := range pods {
		args := append(generator.Locust{Job: r.job}.Args(), "--worker", "--master-host="+leader.Status.PodIP)
		pods[i] = r.pod(fmt.Sprintf("-%.4s-%d", leader.UID, i+1), []byte(leader.Annotations[jobAnnotation]), args)
	}
	return pods
}

func (r *relay) pod(suffix string, job []byte, args []string) *corev1.Pod {
	config := r.job.Config
	pod := r.Run.Pod(r.suffix()+suffix, manifest.RoleLoad, cmp.Or(config.Image, r.RayImage), config.Pod)
	pod.Labels[stepLabel], pod.Annotations[jobAnnotation] = manifest.Digest(r.job.StepID), string(job)
	// The load ends by itself even if nobody comes back for it.
	if !r.Run.Expires.IsZero() {
		pod.Spec.ActiveDeadlineSeconds = new(max(int64(time.Until(r.Run.Expires).Seconds()), 1))
	}
	container := &pod.Spec.Containers[0]
	for _, arg := range args {
		container.Args = append(container.Args, manifest.Literal(arg))
	}
	mount := func(dir string, source corev1.VolumeSource) {
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: path.Base(dir), VolumeSource: source})
		container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: path.Base(dir), MountPath: dir})
	}
	asFile := func(annotation, file string) corev1.DownwardAPIVolumeFile {
		return corev1.DownwardAPIVolumeFile{Path: path.Base(file), FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.annotations['" + annotation + "']"}}
	}
	mount(scratchDir, corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}})
	mount(string(control), corev1.VolumeSource{DownwardAPI: &corev1.DownwardAPIVolumeSource{
		Items: []corev1.DownwardAPIVolumeFile{asFile(jobAnnotation, control.Job()), asFile(finishAnnotation, control.FinishRequest())},
	}})
	shared := corev1.LocalObjectReference{Name: r.Run.Name + r.suffix()}
	if r.hasSecret {
		container.EnvFrom = []corev1.EnvFromSource{{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: shared}}}
	}
	if config.Tool == "locust" {
		mount(codeDir, corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: shared, Items: r.codeItems}})
		env := generator.Locust{}.Env(control.Job(), control.FinishRequest(), locustCSV)
		for _, name := range slices.Sorted(maps.Keys(env)) {
			container.Env = append(container.Env, corev1.EnvVar{Name: name, Value: env[name]})
		}
		container.WorkingDir = codeDir
	} else if config.RequestBodyFile != "" {
		mount(filesDir, corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: shared}})
	}
	return pod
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
