package kube

import (
	"context"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/client-go/rest"

	"github.com/longhaul-tests/longhaul/internal/protocol/timeout"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
)

// Need is what a run will do with a resource, which is written "pods/log" or
// "rayservices.ray.io". Verbs are separated by spaces.
type Need struct{ Namespace, Resource, Verbs string }

// CheckAccess names all that RBAC would deny, before the run finds out in its
// fourth hour or in its cleanup.
func (c *Client) CheckAccess(ctx context.Context, needs []Need) error {
	config := rest.CopyConfig(c.config)
	config.Timeout = timeout.KubernetesCall
	client, err := restClientFor(config, authorizationv1.SchemeGroupVersion)
	if err != nil {
		return err
	}
	var denied []string
	for _, need := range needs {
		asked := authorizationv1.ResourceAttributes{Namespace: need.Namespace}
		asked.Resource, asked.Subresource, _ = strings.Cut(need.Resource, "/")
		asked.Resource, asked.Group, _ = strings.Cut(asked.Resource, ".")
		var verbs []string
		for asked.Verb = range strings.FieldsSeq(need.Verbs) {
			review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &asked}}
			err := Retry(ctx, "ask Kubernetes for the run's permissions", func() error {
				var answer authorizationv1.SelfSubjectAccessReview
				err := client.Post().Resource("selfsubjectaccessreviews").Body(review).Do(ctx).Into(&answer)
				if err == nil && !answer.Status.Allowed {
					verbs = append(verbs, asked.Verb)
				}
				return err
			})
			if err != nil {
				return err
			}
		}
		if len(verbs) > 0 {
			denied = append(denied, strings.Join(verbs, ", ")+" "+need.Resource+" in "+need.Namespace)
		}
	}
	if len(denied) > 0 {
		return verdict.Newf(result.ExitCluster, "Kubernetes' RBAC: the worker is forbidden to %s", strings.Join(denied, "; "))
	}
	return nil
}
