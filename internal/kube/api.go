package kube

import (
	"context"
	"encoding/json"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/gentype"
	"k8s.io/client-go/rest"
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

func (c *Client) servedIn(apiVersion string) (served metav1.APIResourceList, err error) {
	prefix := "/apis/"
	if apiVersion == "v1" {
		prefix = "/api/"
	}
	err = c.Core.rest.Get().AbsPath(prefix + apiVersion).Do(context.Background()).Into(&served)
	return served, err
}
