package kuberay

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/cluster"
	"github.com/longhaul-tests/longhaul/internal/kube"
	"github.com/longhaul-tests/longhaul/internal/kube/manifest"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/timeout"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/spec/inline"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// Start makes the cluster, and waits until each of its pods is a live node. It follows Prepare.
func (t *Target) Start(ctx context.Context, spec cluster.Spec) (e cluster.Endpoints, err error) {
	if err := t.Connect(); err != nil {
		return e, err
	}
	config := *spec.KubeRay
	start := &starter{Target: t, config: config, deadline: time.Now().Add(config.StartTimeout.Std())}
	if config.Serves {
		if err := t.createCode(ctx, spec.Apps); err != nil {
			return e, err
		}
	}
	config.UploadsCode = disk.Exists(t.uploadsCode())
	objects := t.Run.Cluster(config)
	if err := start.createSupport(ctx, objects.Support); err != nil {
		return e, err
	}
	if start.ray, err = t.Create(ctx, objects.Ray); err != nil {
		return e, tooOld(err)
	}
	// A manifest's apps count for the cluster's recovery even if no step waits for them.
	if declared, _, _ := unstructured.NestedString(objects.Ray.Object, "spec", "serveConfigV2"); strings.Contains(declared, "import_path") {
		if err := disk.Replace(t.folder.Deployed(), nil, disk.Private); err != nil {
			return e, err
		}
	}
	start.askedAt = time.Now()
	if err := kube.Until(ctx, "watch the cluster start", func() (bool, error) { return start.look(ctx) }); err != nil {
		return e, err
	}
	e, err = t.startGateway(ctx)
	e.Environment = start.environment
	return e, err
}

// createCode holds the code of every `serve` step, since a pod sees a change to a
// mounted ConfigMap only after a while.
func (t *Target) createCode(ctx context.Context, apps []step.Serve) error {
	archives := map[string][]byte{}
	for _, config := range apps {
		app, err := t.Build(config)
		if err != nil {
			return err
		}
		for name, path := range app.Archives {
			if archives[name], err = disk.ReadRange(path, 0, 1<<20); err != nil {
				return err
			}
		}
	}
	if disk.Exists(t.uploadsCode()) || !manifest.FitsConfigMap(archives) {
		archives = nil
		if err := disk.Replace(t.uploadsCode(), nil, disk.Private); err != nil {
			return err
		}
	}
	_, err := t.Create(ctx, t.Run.ConfigMap(manifest.CodeSuffix, archives))
	return err
}

// starter follows one start of a cluster.
type starter struct {
	*Target
	config   protocol.KubeRayCluster
	deadline time.Time

	ray *unstructured.Unstructured
	// askedAt is since when an operator has had the chance to act.
	askedAt     time.Time
	installed   bool
	environment map[string]string
}

// createSupport waits for the objects' pods, since a head that finds no Redis ends.
func (s *starter) createSupport(ctx context.Context, objects []*unstructured.Unstructured) error {
	var secrets inline.Values
	if _, err := disk.ReadJSON(s.run.InlineSecrets(), &secrets); err != nil {
		return err
	}
	var wanted int64
	for _, object := range objects {
		if !secrets.Restore(object.Object) {
			if err := s.requireSecret(ctx, object.GetName()); err != nil {
				return err
			}
			continue
		}
		wanted += podsOf(object)
		err := kube.Retry(ctx, "create the "+object.GetKind()+" "+object.GetName(), func() error {
			kind, err := s.KindOf(object.GetAPIVersion(), object.GetKind())
			if err == nil && kind.Global {
				return verdict.Newf(result.ExitInvalidInput,
					"the manifest's %s %s has no namespace, so a run cannot own it: create it beforehand",
					object.GetKind(), object.GetName())
			}
			if err == nil && !slices.Contains(s.Kinds, kind) {
				s.Kinds = append(s.Kinds, kind)
				return s.save()
			}
			return err
		})
		if err == nil {
			_, err = s.Create(ctx, object)
		}
		if err != nil {
			return err
		}
	}
	return kube.Until(ctx, "wait for the pods beside Ray", func() (bool, error) {
		pods, err := s.OwnPods(ctx, "")
		started := kube.Filter(pods, func(pod corev1.Pod) bool { return kube.Running(pod) || kube.Completed(pod) })
		if err != nil || int64(len(started)) >= wanted {
			return true, err
		}
		awaited := fmt.Sprintf("%d of the %d pods beside Ray have started", len(started), wanted)
		if pending := kube.Filter(pods, func(pod corev1.Pod) bool { return pod.Status.Phase == corev1.PodPending }); len(pending) > 0 {
			awaited = s.Awaited(ctx, pending[0])
		}
		show(ctx, awaited)
		if time.Now().After(s.deadline) {
			return false, s.timedOut(awaited)
		}
		return false, s.diagnose(ctx, pods)
	})
}

// requireSecret is for one of the manifest's whose values this worker cannot read.
func (s *starter) requireSecret(ctx context.Context, name string) error {
	return kube.Retry(ctx, "look for the Secret "+name, func() error {
		_, err := s.Core.Secrets(s.Run.Namespace).Get(ctx, name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return verdict.Newf(result.ExitCluster, "the values of the Secret %s are never sent to a worker, and this one cannot read them in %s: "+
				"create that Secret in the namespace %s", name, s.config.ManifestOrigin, s.Run.Namespace)
		}
		return err
	})
}

// podsOf is how many pods an object is known to make.
func podsOf(object *unstructured.Unstructured) int64 {
	replicas, given, _ := unstructured.NestedInt64(object.Object, "spec", "replicas")
	switch {
	case !slices.Contains([]string{"Pod", "Deployment", "StatefulSet"}, object.GetKind()):
		return 0
	case given:
		return replicas
	default:
		return 1
	}
}

func (s *starter) timedOut(why string) error {
	return verdict.Newf(result.ExitClusterTimeout, "the cluster was not up within %s: %s", s.config.StartTimeout, why)
}

// look says whether the cluster is up.
func (s *starter) look(ctx context.Context) (bool, error) {
	pods, err := s.OwnPods(ctx, "")
	if err == nil {
		err = s.diagnose(ctx, pods)
	}
	if err != nil {
		return false, err
	}
	state, _, err := s.NodeReadiness(ctx)
	switch {
	case err != nil:
		return false, err
	case state.Reason == "":
		return s.describe(ctx)
	case len(state.Pending) == 0 && !state.InRay:
		show(ctx, "waiting for KubeRay: "+state.Reason)
		return false, s.checkOperator(ctx, pods)
	}
	s.askedAt = time.Now()
	if state.InRay {
		show(ctx, state.Reason)
	} else {
		show(ctx, state.Reason+": "+s.Awaited(ctx, state.Pending[0]))
	}
	switch {
	case time.Now().Before(s.deadline):
		return false, nil
	case state.InRay:
		return false, step.Failed("Ray did not come up within %s, although its pods started: %s", s.config.StartTimeout, state.Reason)
	default:
		return false, s.timedOut(s.Awaited(ctx, state.Pending[0]))
	}
}

// checkOperator is called while pods are missing and none is on its way.
func (s *starter) checkOperator(ctx context.Context, pods []corev1.Pod) error {
	if time.Since(s.askedAt) < min(timeout.Operator, s.config.StartTimeout.Std()) {
		return nil
	}
	if warning := cmp.Or(s.OperatorWarning(ctx), s.LastWarning(ctx, s.ray)); warning != "" {
		return verdict.Newf(result.ExitCluster, "KubeRay did not make the cluster's pods: %s", warning)
	}
	// Uninstalling an operator with Helm leaves its CRDs, so only now is it known to be absent.
	if s.config.InstallOperator != "" && !s.installed && !slices.ContainsFunc(pods, IsHead) {
		count, ours, err := s.OperatorDeployments(ctx)
		s.installed = true
		if err != nil || count == 0 || ours {
			if err == nil {
				err = s.installOperator(ctx, s.config)
			}
			s.askedAt, s.deadline = time.Now(), time.Now().Add(s.config.StartTimeout.Std())
			return err
		}
	}
	return verdict.Newf(result.ExitCluster,
		"KubeRay's CRDs are there, but no operator has made the pods of the %s %s: is one running, and watching the namespace %s?",
		s.Ray.Kind, s.Run.Name, s.Run.Namespace)
}

// describe notes what really runs.
func (s *starter) describe(ctx context.Context) (bool, error) {
	dashboard, err := s.head(ctx)
	if err != nil {
		return false, err
	}
	clusters, err := s.RayClusters(ctx)
	if err != nil {
		return false, err
	}
	version, commit, err := dashboard.Version(ctx)
	s.environment = map[string]string{"ray_version": version, "ray_commit": commit}
	for _, cluster := range clusters {
		if operator := cluster.Annotations["ray.io/kuberay-version"]; operator != "" {
			s.environment["kuberay_version"] = operator
		}
	}
	return true, err
}
