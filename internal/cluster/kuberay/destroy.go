package kuberay

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/cluster"
	"github.com/longhaul-tests/longhaul/internal/kube"
	"github.com/longhaul-tests/longhaul/internal/kube/manifest"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/timeout"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/step"
)

const (
	// redisFinalizer holds a RayCluster until a job has emptied its Redis.
	redisFinalizer = "ray.io/gcs-ft-redis-cleanup-finalizer"
	// Ray's own log files are saved from so many pods, the head first.
	inspectedPods  = 32
	inspectedLines = 300
)

// Destroy removes all that has the run's label. A second call gives the first one's diagnosis.
func (t *Target) Destroy(ctx context.Context) (end protocol.ClusterEnd, err error) {
	made, err := t.reach()
	if !made {
		return end, nil
	}
	ref := t.run.Env.Kubernetes
	left := fmt.Sprintf("objects with the label longhaul/run=%s may be left in the namespace %s", ref.Name, ref.Namespace)
	if err != nil {
		end.Note(left, err)
		return end, nil
	}
	diagnosis := t.run.Path("kubernetes", "end.json")
	if found, _ := disk.ReadJSON(diagnosis, &end); !found {
		end = t.lastLook(ctx)
		_ = disk.WriteJSON(diagnosis, end) // Even on a full disk, the cluster is removed.
	}
	end.Note(cluster.LogsNotSaved, t.shipLogs(ctx))
	// A load's relay would replace the pods that are removed below.
	end.Note("the run's processes were not all stopped", t.run.Processes().Close(ctx))
	err = t.removeObjects(ctx)
	end.Note(left, err)
	if err == nil && t.Ray != nil {
		stays, err := t.RemoveOperator(ctx, t.folder)
		end.Note("KubeRay was not removed", err)
		if err == nil {
			end = end.And(protocol.ClusterEnd{Left: stays})
		}
	}
	return end, ctx.Err()
}

// lastLook takes what it can get quickly: the cleanup must not depend on it.
func (t *Target) lastLook(ctx context.Context) (end protocol.ClusterEnd) {
	ctx, cancel := context.WithTimeout(ctx, timeout.LastLook)
	defer cancel()
	show(ctx, "saving logs and events")
	if err := t.Health(ctx); verdict.Has(err) {
		end.Code, end.Reason = verdict.Of(err)
	}
	pods, _ := t.OwnPods(ctx, "")
	_ = t.saveLogsOf(ctx, pods)
	running := kube.Filter(pods, kube.Running)
	nodes := slices.Concat(kube.Filter(running, IsHead), kube.Filter(running, IsWorker))
	var wg sync.WaitGroup
	for _, pod := range nodes[:min(len(nodes), inspectedPods)] {
		wg.Go(func() { _ = t.folder.Archive().Append(pod.Name+".at-the-end.txt", t.Inspect(ctx, pod, inspectedLines)) })
	}
	wg.Wait()
	return end
}

// removeObjects takes Ray before a Redis that it uses, or KubeRay would hold the cluster for minutes.
func (c Cluster) removeObjects(ctx context.Context) error {
	usual := []kube.Kind{kube.Pods, kube.Services, kube.Secrets}
	own := slices.DeleteFunc(slices.Clone(c.Kinds), func(kind kube.Kind) bool {
		return kind == kube.ConfigMaps || slices.Contains(usual, kind)
	})
	var errs []error
	for _, kinds := range [][]kube.Kind{{kube.RayServices, kube.RayClusters}, slices.Concat(own, usual), {kube.ConfigMaps}} {
		err := c.removeKinds(ctx, kinds)
		errs = append(errs, err)
		if ctx.Err() != nil || c.unreachable(ctx, err) {
			break
		}
	}
	return errors.Join(errs...)
}

// unreachable spares the later kinds the whole wait for a server that is gone.
func (c Cluster) unreachable(ctx context.Context, err error) bool {
	if err == nil {
		return false
	}
	_, err = c.OwnPods(ctx, "")
	return err != nil
}

func (c Cluster) removeKinds(ctx context.Context, kinds []kube.Kind) error {
	began := time.Now()
	return kube.Until(ctx, "remove them", func() (bool, error) {
		var left []unstructured.Unstructured
		for _, kind := range kinds {
			objects, err := c.Remove(ctx, kind, c.Run.Selector(""), nil)
			// The check of its permissions kept the run from making what it may not list.
			if err != nil && (len(objects) > 0 || !apierrors.IsForbidden(err) || kind == kube.Pods) {
				return false, err
			}
			left = append(left, objects...)
		}
		for i := range left {
			if err := c.forceDelete(ctx, &left[i], time.Since(began)); err != nil && !apierrors.IsNotFound(err) {
				return false, err
			}
		}
		if len(left) == 0 {
			return true, nil
		}
		stuck := "the " + left[0].GetKind() + " " + left[0].GetName()
		show(ctx, "removing "+stuck)
		if time.Since(began) > timeout.KubernetesRemoval {
			return false, step.InfraError("%s was still there after %s", stuck, step.Duration(timeout.KubernetesRemoval))
		}
		return false, nil
	})
}

// forceDelete frees one of the run's objects from a wait that serves nothing: for the
// cleaning of a Redis that is about to go, or for an operator or a node that is gone.
func (c Cluster) forceDelete(ctx context.Context, object *unstructured.Unstructured, waited time.Duration) error {
	if object.GetDeletionTimestamp() == nil {
		return nil
	}
	kind, isRay := map[string]kube.Kind{"RayService": kube.RayServices, "RayCluster": kube.RayClusters}[object.GetKind()]
	overdue := waited > timeout.KubernetesRemoval-time.Minute
	if object.GetKind() == "Pod" && overdue {
		return kube.Delete(ctx, c.In(c.Run.Namespace, kube.Pods), object, new(int64(0)))
	}
	finalizers := object.GetFinalizers()
	kept := slices.DeleteFunc(slices.Clone(finalizers), func(name string) bool {
		return name == redisFinalizer && c.OwnRedis || strings.HasPrefix(name, "ray.io/") && overdue
	})
	if !isRay || len(kept) == len(finalizers) {
		return nil
	}
	metadata := map[string]any{"uid": object.GetUID(), "finalizers": kept}
	return c.Patch(ctx, kind, object.GetName(), types.MergePatchType, map[string]any{"metadata": metadata})
}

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
