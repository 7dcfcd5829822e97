package kuberay

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/kube"
	"github.com/longhaul-tests/longhaul/internal/kube/manifest"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/ray"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// installedLabel marks the parts of an operator that longhaul made. No other is ever removed.
const installedLabel = "longhaul/operator"

var (
	definitions = kube.Kind{APIVersion: "apiextensions.k8s.io/v1", Resource: "customresourcedefinitions", Global: true}
	deployments = kube.Kind{APIVersion: "apps/v1", Resource: "deployments"}
	leases      = kube.Kind{APIVersion: "coordination.k8s.io/v1", Resource: "leases"}
)

// part is one object of an operator.
type part struct {
	Kind      kube.Kind `json:"kind"`
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
}

func (f Folder) operatorParts() string { return filepath.Join(string(f), "operator.json") }

// HasKinds says whether the API server knows KubeRay's kinds.
func (c Cluster) HasKinds(ctx context.Context) (found bool, err error) {
	err = kube.Retry(ctx, "look for KubeRay's CRDs", func() error {
		_, err := c.KindOf(kube.RayClusters.APIVersion, c.Ray.Kind)
		found = err == nil
		if apierrors.IsNotFound(err) {
			return nil
		}
		return err
	})
	return found, err
}

// OperatorDeployments gives those in any namespace that are KubeRay's by their
// labels or their name, and whether longhaul made them all.
func (c Cluster) OperatorDeployments(ctx context.Context) (count int, ours bool, err error) {
	err = kube.Retry(ctx, "look for KubeRay's operator", func() error {
		list, err := c.In("", deployments).List(ctx, metav1.ListOptions{})
		count, ours = 0, true
		for i := 0; err == nil && i < len(list.Items); i++ {
			found := list.Items[i]
			if strings.Contains(found.GetName()+labels.Set(found.GetLabels()).String(), "kuberay-operator") {
				count, ours = count+1, ours && found.GetLabels()[installedLabel] != ""
			}
		}
		return err
	})
	return count, ours, err
}

// installOperator creates those objects that do not exist, and waits for the
// operator's pods. It replaces nothing, so a second call, or another run's, is harmless.
func (t *Target) installOperator(ctx context.Context, config protocol.KubeRayCluster) error {
	show(ctx, "installing KubeRay")
	shipped := ""
	if config.OperatorFile != "" {
		shipped = t.run.Path("files", config.OperatorFile)
	}
	objects, err := OperatorManifest(ctx, config.InstallOperator, shipped)
	if err != nil {
		return cmp.Or(ctx.Err(), verdict.Newf(result.ExitCluster, "cannot install KubeRay: %v", err))
	}
	rank := func(object *unstructured.Unstructured) int {
		return map[string]int{"Namespace": -2, "CustomResourceDefinition": -1, "Deployment": 1}[object.GetKind()]
	}
	slices.SortStableFunc(objects, func(a, b *unstructured.Unstructured) int { return rank(a) - rank(b) })
	parts := make([]part, len(objects))
	for i, object := range objects {
		err := kube.Retry(ctx, "install KubeRay", func() (err error) {
			parts[i].Kind, err = t.KindOf(object.GetAPIVersion(), object.GetKind())
			return err
		})
		if err != nil {
			return err
		}
		parts[i].Name = object.GetName()
		if !parts[i].Kind.Global {
			parts[i].Namespace = cmp.Or(object.GetNamespace(), t.Run.Namespace)
		}
		object.SetNamespace(parts[i].Namespace)
		object.SetLabels(labels.Merge(object.GetLabels(), labels.Set{installedLabel: "true", manifest.OwnerLabel: t.Run.Owner}))
	}
	if err := disk.WriteJSON(t.folder.operatorParts(), parts); err != nil {
		return err
	}
	for i, object := range objects {
		if isDeployment(object) && config.OperatorImage != "" {
			setImage(object, config.OperatorImage)
		}
		err := kube.Retry(ctx, "install KubeRay's "+object.GetKind()+" "+object.GetName(), func() error {
			_, err := t.In(parts[i].Namespace, parts[i].Kind).Create(ctx, object, metav1.CreateOptions{})
			if apierrors.IsAlreadyExists(err) {
				return nil
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	for _, object := range objects {
		if isDeployment(object) {
			if err := t.awaitDeployment(ctx, object, config.StartTimeout.Std()); err != nil {
				return err
			}
		}
	}
	return nil
}

func setImage(deployment *unstructured.Unstructured, image step.Image) {
	field, _, _ := unstructured.NestedFieldNoCopy(deployment.Object, "spec", "template", "spec", "containers")
	if containers, _ := field.([]any); len(containers) > 0 {
		if first, ok := containers[0].(map[string]any); ok {
			first["image"] = string(image)
		}
	}
}

func (c Cluster) awaitDeployment(ctx context.Context, deployment *unstructured.Unstructured, timeout time.Duration) error {
	selector, _, _ := unstructured.NestedStringMap(deployment.Object, "spec", "selector", "matchLabels")
	obstacles, deadline := c.StuckPods(), time.Now().Add(timeout)
	return kube.Until(ctx, "wait for KubeRay's operator", func() (bool, error) {
		pods, err := c.ListPods(ctx, deployment.GetNamespace(), labels.Set(selector).String())
		if err != nil || slices.ContainsFunc(pods, kube.Ready) {
			return true, err
		}
		awaited := "its Deployment has no pod"
		for _, pod := range pods {
			if crash := kube.CrashOf(pod); crash != nil {
				return false, verdict.New(result.ExitCluster,
					"KubeRay's operator does not run: "+c.Describe(ctx, pod, *crash, ray.LastWords))
			}
			if time.Now().After(deadline) {
				awaited = c.Awaited(ctx, pod)
			}
		}
		if time.Now().After(deadline) {
			return false, verdict.Newf(result.ExitClusterTimeout,
				"KubeRay's operator was not ready within %s: %s", step.Duration(timeout), awaited)
		}
		return false, obstacles.Check(ctx, pods)
	})
}

// RemoveOperator takes away what longhaul installed, if this run had a part in that
// and nobody else relies on it. Otherwise it says why it stays.
func (c Cluster) RemoveOperator(ctx context.Context, folder Folder) (stays string, err error) {
	var parts []part
	if installed, err := disk.ReadJSON(folder.operatorParts(), &parts); !installed {
		return "", err
	}
	err = kube.Retry(ctx, "look for other users of KubeRay", func() (err error) {
		stays, err = c.otherUser(ctx, parts)
		return err
	})
	if stays != "" || err != nil {
		return "the KubeRay operator that longhaul installed stays, for " + cmp.Or(stays, "want of an answer"), err
	}
	for _, p := range slices.Backward(parts) {
		if err := c.removePart(ctx, p); err != nil {
			return "", err
		}
	}
	return "", nil
}

// otherUser finds an object of the operator's kinds, or the ConfigMap of a run that is about to make one.
func (c Cluster) otherUser(ctx context.Context, parts []part) (string, error) {
	selectors := map[kube.Kind]string{kube.ConfigMaps: manifest.RunLabel, kube.RayClusters: "", kube.RayServices: ""}
	for _, p := range parts {
		if resource, isRay := strings.CutSuffix(p.Name, ".ray.io"); p.Kind == definitions && isRay {
			selectors[kube.Kind{APIVersion: kube.RayClusters.APIVersion, Resource: resource}] = ""
		}
	}
	for kind, selector := range selectors {
		list, err := c.In("", kind).List(ctx, metav1.ListOptions{LabelSelector: selector, Limit: 1})
		if err != nil && !apierrors.IsNotFound(err) {
			return "", err
		}
		if err == nil && len(list.Items) > 0 {
			return fmt.Sprintf("the %s %s in %s", list.Items[0].GetKind(), list.Items[0].GetName(), list.Items[0].GetNamespace()), nil
		}
	}
	return "", nil
}

func (c Cluster) removePart(ctx context.Context, p part) error {
	objects := c.In(p.Namespace, p.Kind)
	var selector labels.Set
	err := kube.Await(ctx, "remove KubeRay's "+p.Kind.Resource+" "+p.Name, func() (bool, error) {
		object, err := objects.Get(ctx, p.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) || err == nil && object.GetLabels()[installedLabel] == "" {
			return true, nil
		}
		if err == nil && p.Kind == deployments {
			selector, _, _ = unstructured.NestedStringMap(object.Object, "spec", "selector", "matchLabels")
		}
		if err == nil && object.GetDeletionTimestamp() == nil {
			err = kube.Delete(ctx, objects, object, nil)
		}
		return false, err
	})
	if err != nil || len(selector) == 0 {
		return err
	}
	// Once its pods are gone, the lease that the operator took as leader is nobody's.
	return kube.Await(ctx, "remove KubeRay's lease", func() (bool, error) {
		if pods, err := c.ListPods(ctx, p.Namespace, selector.String()); err != nil || len(pods) > 0 {
			return false, err
		}
		list, err := c.In(p.Namespace, leases).List(ctx, metav1.ListOptions{})
		for i := 0; err == nil && i < len(list.Items); i++ {
			if holder, _, _ := unstructured.NestedString(list.Items[i].Object, "spec", "holderIdentity"); strings.HasPrefix(holder, p.Name+"-") {
				err = kube.Delete(ctx, c.In(p.Namespace, leases), &list.Items[i], nil)
			}
		}
		return true, err
	})
}
