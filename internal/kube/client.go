// Package kube is longhaul's client of Kubernetes. It reaches only the cluster that
// a run was pinned to, and changes only what the run made or chose as a victim.
package kube

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	_ "k8s.io/client-go/plugin/pkg/client/auth" // Kubeconfigs may name these.
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/kube/manifest"
	"github.com/longhaul-tests/longhaul/internal/protocol/timeout"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// Site is all that an activity or a helper process knows of a run's place in
// Kubernetes. It is kept in the run's workspace.
type Site struct {
	Pin step.Kubernetes `json:"pin"`
	Run manifest.Run    `json:"run"`
	// OwnerUID is the UID of the ConfigMap that owns the run's other objects.
	OwnerUID types.UID `json:"anchor,omitempty"`
	// Kinds are those of the objects that the run may have made, beside the usual ones.
	Kinds []Kind `json:"kinds,omitempty"`

	// Ray is nil in a test with no kuberay cluster.
	Ray      *manifest.Endpoints `json:"ray,omitempty"`
	RayImage step.Image          `json:"ray_image,omitempty"`
	// ImageIDs has what each image's name stood for when it was first pulled.
	ImageIDs map[step.Image]string `json:"image_ids,omitempty"`
	// OwnRedis says that Ray's state ends with the run, and needs no cleaning.
	OwnRedis bool `json:"own_redis,omitempty"`

	PullTimeout     time.Duration `json:"pull_timeout"`
	ScheduleTimeout time.Duration `json:"schedule_timeout"`
}

// Client works on one run's behalf.
type Client struct {
	Site
	Core    Core
	Dynamic dynamic.Interface
	// config and streams have no timeout.
	config  *rest.Config
	streams Core
}

// Pin completes want, in which the kubeconfig, context and namespace may be set,
// from the worker's settings. It does not contact the cluster.
func Pin(want step.Kubernetes) (step.Kubernetes, error) {
	if want.Kubeconfig != "" {
		want.Kubeconfig, _ = filepath.Abs(want.Kubeconfig)
	}
	settings := settingsOf(want)
	config, err := settings.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		err = errors.New("the worker has no kubeconfig and is not in a pod: set KUBECONFIG")
	}
	if err != nil {
		return want, verdict.Newf(result.ExitCluster, "Kubernetes cannot be reached: %v", err)
	}
	raw, _ := settings.RawConfig() // It has just been loaded.
	namespace, _, _ := settings.Namespace()
	want.Context, want.Namespace = cmp.Or(want.Context, raw.CurrentContext), cmp.Or(want.Namespace, namespace)
	want.Server, want.Authority = config.Host, authorityOf(config)
	return want, nil
}

// settingsOf falls back on the pod's service account if there is no kubeconfig.
func settingsOf(pin step.Kubernetes) clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules, rules.WarnIfAllMissing = pin.Kubeconfig, nil, false
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: pin.Context})
}

func authorityOf(config *rest.Config) string {
	authority := config.CAData
	if len(authority) == 0 && config.CAFile != "" {
		authority, _ = os.ReadFile(config.CAFile) // If it cannot be read, no connection is made.
	}
	return manifest.Digest(string(authority))
}

// Connect takes the credentials afresh, and refuses them if they now lead elsewhere.
func Connect(site Site) (*Client, error) {
	now, err := Pin(site.Pin)
	if err != nil {
		return nil, err
	}
	if now != site.Pin {
		return nil, verdict.Newf(result.ExitCluster, "the run is pinned to the cluster at %s, and the context %q now names another, at %s",
			cmp.Or(site.Pin.Server, "no address"), now.Context, now.Server)
	}
	c := &Client{Site: site}
	if c.config, err = settingsOf(site.Pin).ClientConfig(); err != nil {
		return nil, err
	}
	// The polls pace themselves; client-go's own limit would delay a kill behind them.
	c.config.QPS, c.config.UserAgent, c.config.WarningHandler = -1, "longhaul", rest.NoWarnings{}
	bounded := rest.CopyConfig(c.config)
	bounded.Timeout = timeout.KubernetesCall
	var errs [3]error
	c.streams.rest, errs[0] = restClientFor(c.config, corev1.SchemeGroupVersion)
	c.Core.rest, errs[1] = restClientFor(bounded, corev1.SchemeGroupVersion)
	c.Dynamic, errs[2] = dynamic.NewForConfig(bounded)
	if err := cmp.Or(errs[:]...); err != nil {
		return nil, verdict.Newf(result.ExitCluster, "the kubeconfig cannot be used: %v", err)
	}
	return c, nil
}

// Open connects to the Site in a file.
func Open(path string) (*Client, error) {
	var site Site
	if found, err := disk.ReadJSON(path, &site); !found {
		return nil, cmp.Or(err, verdict.Newf(result.ExitLost, "%s is gone", path))
	}
	return Connect(site)
}

// Inside says whether the worker is a pod of the cluster, and so reaches other pods directly.
func (c *Client) Inside() bool { return c.Pin.Context == "" }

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
