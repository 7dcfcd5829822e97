package kuberay

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/longhaul-tests/longhaul/internal/kube"
	"github.com/longhaul-tests/longhaul/internal/kube/manifest"
	"github.com/longhaul-tests/longhaul/step"
)

// OwnerConfigMap stands for all the objects of one run, whoever made them.
type OwnerConfigMap struct {
	RunID, Name string
	// Machine is the digest of the machine that made them.
	Machine string
	// Expires is zero if the ConfigMap does not say.
	Expires time.Time
	Place   step.Kubernetes
}

// ListOwners lists those in a namespace. What `place` leaves empty comes from the kubeconfig.
func ListOwners(ctx context.Context, place step.Kubernetes) ([]OwnerConfigMap, error) {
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
	var owners []OwnerConfigMap
	for _, object := range list.Items {
		labels, notes := object.GetLabels(), object.GetAnnotations()
		if object.GetName() == labels[manifest.RunLabel] && notes[manifest.RunIDAnnotation] != "" {
			expires, _ := time.Parse(time.RFC3339, notes[manifest.ExpiresAnnotation])
			runID := notes[manifest.RunIDAnnotation]
			owners = append(owners, OwnerConfigMap{runID, object.GetName(), labels[manifest.OwnerLabel], expires, place})
		}
	}
	return owners, nil
}

// Destroy takes the run's objects as Target.Destroy does. Kubernetes collects those of
// other kinds once the ConfigMap is gone.
func (o OwnerConfigMap) Destroy(ctx context.Context) (err error) {
	var c Cluster
	if c.Client, err = kube.Connect(kube.Site{Pin: o.Place, Run: manifest.Run{Name: o.Name, Namespace: o.Place.Namespace}}); err != nil {
		return err
	}
	redis, err := c.OwnPods(ctx, manifest.RoleRedis)
	if err != nil {
		return err
	}
	c.OwnRedis = len(redis) > 0
	return c.removeObjects(ctx)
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
