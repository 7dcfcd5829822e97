package kube

import (
	"context"
	"encoding/json"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/kube"
	"github.com/longhaul-tests/longhaul/internal/kube/manifest"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/step"
)

// made opens a run's site, unless the run has made nothing there.
func made(h machine.Host, env step.Env) (s site, ok bool, err error) {
	run, err := h.Open(env)
	if err != nil || !disk.Exists(site{run: run}.madeObjects()) {
		return s, false, err
	}
	s, err = activities{h}.open(env)
	return s, err == nil, err
}

// Examine says whether a run's cluster has died, saves its logs so far, and removes the pods of its loads.
func Examine(ctx context.Context, h machine.Host, env step.Env) (end protocol.ClusterEnd, err error) {
	s, ok, err := made(h, env)
	if !ok {
		return end, err
	}
	end = s.lastLook(ctx)
	if err := s.log().Ship(ctx); err != nil {
		end.Left = "the last logs were not saved: " + err.Error()
	}
	return end, s.RemovePods(ctx, s.Run.Selector(manifest.RoleLoad))
}

// Alive says whether a run's cluster answers and has not died.
func Alive(ctx context.Context, h machine.Host, env step.Env) bool {
	s, ok, err := made(h, env)
	if ok && s.Ray != nil {
		_, err = s.check(ctx, s.Obstacles())
	}
	return err == nil
}

// Extend moves the expiry of a run's objects. It says whether there are any yet.
func Extend(ctx context.Context, h machine.Host, env step.Env, until time.Time) (bool, error) {
	s, ok, err := made(h, env)
	if !ok || s.Anchor == "" {
		return false, err
	}
	patch, _ := json.Marshal(map[string]any{"metadata": map[string]any{ // It is only text.
		"uid": s.Anchor, "annotations": map[string]string{manifest.ExpiresAnnotation: until.UTC().Format(time.RFC3339)},
	}})
	_, err = s.In(s.Run.Namespace, kube.ConfigMaps).Patch(ctx, s.Run.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	return true, err
}

// Remove does what the end of a run does to Kubernetes.
func Remove(ctx context.Context, h machine.Host, env step.Env) (protocol.ClusterEnd, error) {
	return activities{h}.cleanUp(ctx, env)
}

// Anchor stands for all the objects of one run, whoever made them.
type Anchor struct {
	RunID, Name, Owner string
	// Expires is zero if the anchor does not say.
	Expires time.Time
	Place   step.Kubernetes
}

// Anchors lists those in a namespace. What `place` leaves empty comes from the kubeconfig.
func Anchors(ctx context.Context, place step.Kubernetes) ([]Anchor, error) {
	place, err := kube.Pin(place)
	if err != nil {
		return nil, err
	}
	client, err := kube.Connect(kube.Site{Pin: place})
	if err != nil {
		return nil, err
	}
	list, err := client.In(place.Namespace, kube.ConfigMaps).List(ctx, metav1.ListOptions{LabelSelector: manifest.RunLabel})
	if err != nil {
		return nil, err
	}
	var anchors []Anchor
	for _, object := range list.Items {
		labels, notes := object.GetLabels(), object.GetAnnotations()
		if object.GetName() == labels[manifest.RunLabel] && notes[manifest.RunIDAnnotation] != "" {
			expires, _ := time.Parse(time.RFC3339, notes[manifest.ExpiresAnnotation])
			anchors = append(anchors, Anchor{notes[manifest.RunIDAnnotation], object.GetName(), labels[manifest.OwnerLabel], expires, place})
		}
	}
	return anchors, nil
}

// Remove takes the run's objects in the order of a cleanup. Kubernetes collects those of
// other kinds once the anchor is gone.
func (a Anchor) Remove(ctx context.Context) (err error) {
	var s site
	if s.Client, err = kube.Connect(kube.Site{Pin: a.Place, Run: manifest.Run{Name: a.Name, Namespace: a.Place.Namespace}}); err != nil {
		return err
	}
	redis, err := s.OwnPods(ctx, manifest.RoleRedis)
	if s.OwnRedis = len(redis) > 0; err != nil {
		return err
	}
	return s.removeObjects(ctx)
}

// Configured says whether this machine knows of any Kubernetes.
func Configured() bool {
	_, err := kube.Pin(step.Kubernetes{})
	return err == nil
}

// Reaches says whether this machine's settings lead to the server of a pin.
func Reaches(pin step.Kubernetes) bool {
	now, err := kube.Pin(pin)
	return err == nil && now.Server == pin.Server
}
