package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/longhaul-tests/longhaul/internal/kube/manifest"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
)

// Kind is a kind of object as the API server has it.
type Kind struct {
	APIVersion string `json:"api_version"`
	Resource   string `json:"resource"`
	// Global is set for a kind that has no namespace.
	Global bool `json:"global,omitempty"`
}

// The kinds that longhaul itself makes.
var (
	Pods        = Kind{APIVersion: "v1", Resource: "pods"}
	Services    = Kind{APIVersion: "v1", Resource: "services"}
	ConfigMaps  = Kind{APIVersion: "v1", Resource: "configmaps"}
	Secrets     = Kind{APIVersion: "v1", Resource: "secrets"}
	RayServices = Kind{APIVersion: "ray.io/v1", Resource: "rayservices"}
	RayClusters = Kind{APIVersion: "ray.io/v1", Resource: "rayclusters"}
)

// In gives the objects of a kind in a namespace, or with "" in all.
func (c *Client) In(namespace string, kind Kind) dynamic.ResourceInterface {
	version, _ := schema.ParseGroupVersion(kind.APIVersion) // The server has named it.
	objects := c.Dynamic.Resource(version.WithResource(kind.Resource))
	if kind.Global {
		return objects
	}
	return objects.Namespace(namespace)
}

// KindOf asks the server. If that does not have the kind, the error is NotFound.
func (c *Client) KindOf(apiVersion, kind string) (Kind, error) {
	prefix := "/apis/"
	if apiVersion == "v1" {
		prefix = "/api/"
	}
	var served metav1.APIResourceList
	err := c.Core.rest.Get().AbsPath(prefix + apiVersion).Do(context.Background()).Into(&served)
	if err != nil && !apierrors.IsNotFound(err) {
		return Kind{}, err
	}
	for i := 0; err == nil && i < len(served.APIResources); i++ {
		if r := served.APIResources[i]; r.Kind == kind && !strings.Contains(r.Name, "/") {
			return Kind{APIVersion: apiVersion, Resource: r.Name, Global: !r.Namespaced}, nil
		}
	}
	missing := apierrors.NewNotFound(schema.GroupResource{}, "")
	missing.ErrStatus.Message = fmt.Sprintf("the server has no kind %s in %s", kind, apiVersion)
	return Kind{}, missing
}

// Create makes one of the run's objects, or finds the one that an earlier call
// made. The run's ConfigMap owns it, so Kubernetes collects it if it comes after the cleanup.
func (c *Client) Create(ctx context.Context, typed any) (made *unstructured.Unstructured, err error) {
	object := manifest.Object(typed)
	if c.OwnerUID != "" {
		object.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: c.Run.Name, UID: c.OwnerUID}})
	}
	what := "the " + object.GetKind() + " " + object.GetName()
	err = Retry(ctx, "create "+what, func() error {
		kind, err := c.KindOf(object.GetAPIVersion(), object.GetKind())
		if err != nil {
			return err
		}
		objects := c.In(c.Run.Namespace, kind)
		made, err = objects.Create(ctx, object, metav1.CreateOptions{FieldValidation: metav1.FieldValidationStrict})
		if apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) {
			return verdict.Newf(result.ExitInvalidInput, "Kubernetes refuses %s: %v", what, err)
		}
		if !apierrors.IsAlreadyExists(err) {
			return err
		}
		if made, err = objects.Get(ctx, object.GetName(), metav1.GetOptions{}); apierrors.IsNotFound(err) {
			return fmt.Errorf("%s is being replaced", what)
		}
		if err == nil && made.GetLabels()[manifest.RunLabel] != c.Run.Name {
			return verdict.Newf(result.ExitCluster,
				"%s exists in %s and is not this run's, so it is left alone: give the run another namespace", what, c.Run.Namespace)
		}
		return err
	})
	return made, err
}

// Admits says whether the namespace would take a pod. It makes none.
func (c *Client) Admits(ctx context.Context, pod *corev1.Pod) (admits bool, err error) {
	err = Retry(ctx, "try a pod", func() error {
		_, err := c.Core.Pods(c.Run.Namespace).Create(ctx, pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		if admits = err == nil; Refused(err) {
			return nil
		}
		return err
	})
	return admits, err
}

// Remove asks for the deletion of the objects that match a selector of the run's.
// It gives those that are still there, so it is called until there are none.
func (c *Client) Remove(ctx context.Context, kind Kind, selector string, grace *int64) ([]unstructured.Unstructured, error) {
	objects := c.In(c.Run.Namespace, kind)
	list, err := objects.List(ctx, metav1.ListOptions{LabelSelector: selector})
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	for _, object := range list.Items {
		if object.GetDeletionTimestamp() == nil || grace != nil {
			if err := Delete(ctx, objects, &object, grace); err != nil {
				return list.Items, err
			}
		}
	}
	return list.Items, nil
}

// Delete spares another object that has taken the name.
func Delete(ctx context.Context, objects dynamic.ResourceInterface, object *unstructured.Unstructured, grace *int64) error {
	err := objects.Delete(ctx, object.GetName(), metav1.DeleteOptions{
		Preconditions: &metav1.Preconditions{UID: new(object.GetUID())}, GracePeriodSeconds: grace, PropagationPolicy: new(metav1.DeletePropagationBackground),
	})
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return nil
	}
	return err
}

// Patch changes one of the run's objects by a patch that is sent as JSON.
func (c *Client) Patch(ctx context.Context, kind Kind, name string, how types.PatchType, patch any) error {
	encoded, err := json.Marshal(patch)
	if err == nil {
		_, err = c.In(c.Run.Namespace, kind).Patch(ctx, name, how, encoded, metav1.PatchOptions{})
	}
	return err
}
