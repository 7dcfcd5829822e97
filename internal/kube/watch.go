package kube

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/longhaul-tests/longhaul/internal/base/poll"
)

// watchFor has the server end each watch, so that a connection which has died in silence is replaced.
const watchFor = 5 * time.Minute

// WatchPods passes on each state of the run's pods until ctx ends, also the last one of a pod that
// is deleted. It goes on from where a lost connection ended, if the server still remembers that.
func (c *Client) WatchPods(ctx context.Context, see func(corev1.Pod), warn func(error)) {
	options := metav1.ListOptions{LabelSelector: c.Run.Selector(""), AllowWatchBookmarks: true, TimeoutSeconds: new(int64(watchFor.Seconds()))}
	follow := func() error {
		ctx, cancel := context.WithTimeout(ctx, watchFor+time.Minute)
		defer cancel()
		if options.ResourceVersion == "" {
			list, err := c.Core.Pods(c.Run.Namespace).List(ctx, metav1.ListOptions{LabelSelector: options.LabelSelector})
			if err != nil {
				return err
			}
			for _, pod := range list.Items {
				see(pod)
			}
			options.ResourceVersion = list.ResourceVersion
		}
		events, err := c.streams.Pods(c.Run.Namespace).Watch(ctx, options)
		if err != nil {
			return err
		}
		defer events.Stop()
		for event := range events.ResultChan() {
			pod, isPod := event.Object.(*corev1.Pod)
			if !isPod {
				options.ResourceVersion = "" // It may be too old.
				return apierrors.FromObject(event.Object)
			}
			if options.ResourceVersion = pod.ResourceVersion; event.Type != watch.Bookmark {
				see(*pod)
			}
		}
		return nil
	}
	for failing := false; ctx.Err() == nil; poll.Sleep(ctx, time.Second) {
		err := follow()
		if err != nil && !failing {
			warn(err)
		}
		failing = err != nil
	}
}
