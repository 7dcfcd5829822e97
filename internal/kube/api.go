package kube

import (
	"context"
	"encoding/json"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/gentype"
	"k8s.io/client-go/rest"

	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/protocol/timeout"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// scheme has only the groups that longhaul uses. client-go's typed and discovery
// clients link and register all of them, which every command would pay for at its start.
var scheme = func() *runtime.Scheme {
	s := runtime.NewScheme()
	utilruntime.Must(corev1.AddToScheme(s))
	utilruntime.Must(authorizationv1.AddToScheme(s))
	return s
}()

var parameters = runtime.NewParameterCodec(scheme)

func restClientFor(config *rest.Config, group schema.GroupVersion) (rest.Interface, error) {
	config = rest.CopyConfig(config)
	config.GroupVersion, config.APIPath = &group, "/apis"
	if group == corev1.SchemeGroupVersion {
		config.APIPath = "/api"
	}
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	return rest.RESTClientFor(config)
}

// Core reaches the resources of Kubernetes' core group.
type Core struct{ rest rest.Interface }

// RESTClient is for requests that the typed clients cannot make.
func (c Core) RESTClient() rest.Interface { return c.rest }

// Pods gives the client for those of a namespace.
func (c Core) Pods(namespace string) *gentype.ClientWithList[*corev1.Pod, *corev1.PodList] {
	return gentype.NewClientWithList("pods", c.rest, parameters, namespace,
		func() *corev1.Pod { return &corev1.Pod{} }, func() *corev1.PodList { return &corev1.PodList{} }, gentype.PrefersProtobuf[*corev1.Pod]())
}

// Events gives the client for those of a namespace.
func (c Core) Events(namespace string) *gentype.ClientWithList[*corev1.Event, *corev1.EventList] {
	return gentype.NewClientWithList("events", c.rest, parameters, namespace,
		func() *corev1.Event { return &corev1.Event{} }, func() *corev1.EventList { return &corev1.EventList{} }, gentype.PrefersProtobuf[*corev1.Event]())
}

// Secrets gives the client for those of a namespace.
func (c Core) Secrets(namespace string) *gentype.Client[*corev1.Secret] {
	return gentype.NewClient("secrets", c.rest, parameters, namespace, func() *corev1.Secret { return &corev1.Secret{} })
}

// ServerVersion asks the API server.
func (c *Client) ServerVersion(ctx context.Context) (info version.Info, err error) {
	body, err := c.Core.rest.Get().AbsPath("/version").Do(ctx).Raw()
	if err == nil {
		err = json.Unmarshal(body, &info)
	}
	return info, err
}

// Refused says whether err is an answer that asking again will not change.
func Refused(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsNotFound(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) ||
		apierrors.IsAlreadyExists(err) || apierrors.IsMethodNotSupported(err) || apierrors.IsRequestEntityTooLargeError(err)
}

// Retry repeats a call through lost connections and server errors. Its error is
// the infrastructure's, and says what could not be done.
func Retry(ctx context.Context, what string, call func() error) error {
	return Until(ctx, what, func() (bool, error) { return true, call() })
}

// Until looks twice a second until look says yes. Its calls may fail as those of Retry.
func Until(ctx context.Context, what string, look func() (bool, error)) error {
	return UntilFor(ctx, what, timeout.Kubernetes, look)
}

// UntilFor is Until with the caller's limit on calls that fail.
func UntilFor(ctx context.Context, what string, limit time.Duration, look func() (bool, error)) error {
	permanent := func(err error) bool { return verdict.Has(err) || Refused(err) }
	policy := poll.Policy{Every: 500 * time.Millisecond, Tolerate: limit, Permanent: permanent}
	err := policy.Until(ctx, func(context.Context) (bool, error) { return look() })
	switch {
	case err != nil && ctx.Err() != nil:
		return ctx.Err()
	case err == nil || verdict.Has(err):
		return err
	default:
		return verdict.Newf(result.ExitCluster, "cannot %s: %v", what, err)
	}
}

// Await is Until for something that must come about within timeout.Kubernetes.
func Await(ctx context.Context, what string, look func() (bool, error)) error {
	deadline := time.Now().Add(timeout.Kubernetes)
	return Until(ctx, what, func() (bool, error) {
		done, err := look()
		if err == nil && !done && time.Now().After(deadline) {
			err = verdict.Newf(result.ExitCluster, "cannot %s: it was not done after %s", what, step.Duration(timeout.Kubernetes))
		}
		return done, err
	})
}
