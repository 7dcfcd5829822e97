package kube

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
)

func TestCoreSendsWhatTheGeneratedClientSends(t *testing.T) {
	requests := make(chan string, 2)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		requests <- fmt.Sprint(r.Method, r.URL, r.Header, string(body))
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"metadata": {"resourceVersion": "7"}}`)
	}))
	defer server.Close()
	config, ctx := &rest.Config{Host: server.URL, UserAgent: "longhaul", QPS: -1}, t.Context()
	client, err := restClientFor(config, corev1.SchemeGroupVersion)
	require.NoError(t, err)
	ours, theirs := Core{client}, corev1client.NewForConfigOrDie(config)
	answer := func(value any, err error) any {
		require.NoError(t, err)
		return value
	}
	same := func(got, want any) {
		require.Equal(t, want, got)
		require.Equal(t, <-requests, <-requests)
	}

	list := metav1.ListOptions{LabelSelector: "a=b"}
	same(answer(ours.Pods("n").List(ctx, list)), answer(theirs.Pods("n").List(ctx, list)))
	same(answer(ours.Events("n").List(ctx, list)), answer(theirs.Events("n").List(ctx, list)))
	same(answer(ours.Pods("n").Get(ctx, "p", metav1.GetOptions{})), answer(theirs.Pods("n").Get(ctx, "p", metav1.GetOptions{})))
	same(answer(ours.Pods("n").Patch(ctx, "p", types.MergePatchType, []byte("{}"), metav1.PatchOptions{})),
		answer(theirs.Pods("n").Patch(ctx, "p", types.MergePatchType, []byte("{}"), metav1.PatchOptions{})))
	remove := func(c rest.Interface) any {
		return answer(c.Delete().Namespace("n").Resource("pods").Name("p").Body(metav1.NewPreconditionDeleteOptions("u")).DoRaw(ctx))
	}
	same(remove(ours.RESTClient()), remove(theirs.RESTClient()))
	logs := &corev1.PodLogOptions{Follow: true, Timestamps: true, SinceTime: new(metav1.Unix(1_800_000_000, 0))}
	same(answer(client.Get().Namespace("n").Resource("pods").Name("p").SubResource("log").VersionedParams(logs, parameters).DoRaw(ctx)),
		answer(theirs.Pods("n").GetLogs("p", logs).DoRaw(ctx)))
}
