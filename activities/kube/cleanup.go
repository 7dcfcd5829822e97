package kube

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
	"github.com/longhaul-tests/longhaul/internal/cluster/kuberay"
	"github.com/longhaul-tests/longhaul/internal/kube"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/step"
)

const (
	// removalTimeout covers the five minutes for which KubeRay tries to clean a user's Redis.
	removalTimeout = 7 * time.Minute
	// redisFinalizer holds a RayCluster until a job has emptied its Redis.
	redisFinalizer = "ray.io/gcs-ft-redis-cleanup-finalizer"
	// Ray's own log files are saved from so many pods, the head first.
	inspectedPods  = 32
	inspectedLines = 300
)

// cleanUp saves the last logs, and removes all that has the run's label. A second
// call removes what is left, and gives the first one's diagnosis.
func (a activities) cleanUp(ctx context.Context, env step.Env) (end protocol.ClusterEnd, err error) {
	run, err := a.host.Open(env)
	if err != nil || !disk.Exists(site{run: run}.madeObjects()) {
		return end, err
	}
	left := fmt.Sprintf("objects with the label longhaul/run=%s may be left in the namespace %s", env.Kubernetes.Name, env.Kubernetes.Namespace)
	s, err := a.open(env)
	if err != nil {
		_, reason := verdict.Of(err)
		return protocol.ClusterEnd{Left: left + ": " + reason}, nil
	}
	diagnosis := run.Path("kubernetes", "end.json")
	if found, _ := disk.ReadJSON(diagnosis, &end); !found {
		end = s.lastLook(ctx)
		_ = disk.WriteJSON(diagnosis, end) // Even on a full disk, the cluster is removed.
	}
	var problems []string
	note := func(prefix string, err error) {
		if _, reason := verdict.Of(err); err != nil {
			problems = append(problems, prefix+": "+reason)
		}
	}
	note("the last logs were not saved", s.log().Ship(ctx))
	// A load's relay would replace the pods that are removed below.
	note("the run's processes were not all stopped", run.Processes().Close(ctx))
	err = s.removeObjects(ctx)
	if note(left, err); err == nil && s.Ray != nil {
		stays, err := s.RemoveOperator(ctx, s.folder)
		if note("KubeRay was not removed", err); stays != "" && err == nil {
			problems = append(problems, stays)
		}
	}
	end.Left = strings.Join(problems, "; ")
	return end, ctx.Err()
}

// lastLook takes what it can get in a minute: the cleanup must not depend on it.
func (s site) lastLook(ctx context.Context) (end protocol.ClusterEnd) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	show(ctx, "saving logs and events")
	if disk.Exists(s.folder.Addresses()) {
		if _, err := s.check(ctx, s.Obstacles()); verdict.Has(err) {
			end.Code, end.Reason = verdict.Of(err)
		}
	}
	pods, _ := s.OwnPods(ctx, "")
	_ = s.saveLogs(ctx, pods)
	running := kube.Keep(pods, kube.Running)
	nodes := slices.Concat(kube.Keep(running, kuberay.IsHead), kube.Keep(running, kuberay.IsWorker))
	var wg sync.WaitGroup
	for _, pod := range nodes[:min(len(nodes), inspectedPods)] {
		wg.Go(func() { _ = s.folder.Archive().Append(pod.Name+".at-the-end.txt", s.Inspect(ctx, pod, inspectedLines)) })
	}
	wg.Wait()
	return end
}

// removeObjects takes Ray before a Redis that it uses, or KubeRay would hold the cluster for minutes.
func (s site) removeObjects(ctx context.Context) error {
	usual := []kube.Kind{kube.Pods, kube.Services, kube.Secrets}
	own := slices.DeleteFunc(slices.Clone(s.Kinds), func(kind kube.Kind) bool { return kind == kube.ConfigMaps || slices.Contains(usual, kind) })
	var errs []error
	for _, kinds := range [][]kube.Kind{{kube.RayServices, kube.RayClusters}, slices.Concat(own, usual), {kube.ConfigMaps}} {
		if errs = append(errs, s.removeKinds(ctx, kinds)); ctx.Err() != nil || s.unreachable(ctx, errs[len(errs)-1]) {
			break
		}
	}
	return errors.Join(errs...)
}

// unreachable spares the later kinds the whole wait for a server that is gone.
func (s site) unreachable(ctx context.Context, err error) bool {
	if err == nil {
		return false
	}
	_, err = s.OwnPods(ctx, "")
	return err != nil
}

func (s site) removeKinds(ctx context.Context, kinds []kube.Kind) error {
	began := time.Now()
	return kube.Until(ctx, "remove them", func() (bool, error) {
		var left []unstructured.Unstructured
		for _, kind := range kinds {
			objects, err := s.Remove(ctx, kind, s.Run.Selector(""), nil)
			// The check of its permissions kept the run from making what it may not list.
			if err != nil && (len(objects) > 0 || !apierrors.IsForbidden(err) || kind == kube.Pods) {
				return false, err
			}
			left = append(left, objects...)
		}
		for i := range left {
			if err := s.hasten(ctx, &left[i], time.Since(began)); err != nil && !apierrors.IsNotFound(err) {
				return false, err
			}
		}
		if len(left) == 0 {
			return true, nil
		}
		stuck := "the " + left[0].GetKind() + " " + left[0].GetName()
		if show(ctx, "removing "+stuck); time.Since(began) > removalTimeout {
			return false, step.InfraError("%s was still there after %s", stuck, step.Duration(removalTimeout))
		}
		return false, nil
	})
}

// hasten frees one of the run's objects from a wait that serves nothing: for the
// cleaning of a Redis that is about to go, or for an operator or a node that is gone.
func (s site) hasten(ctx context.Context, object *unstructured.Unstructured, waited time.Duration) error {
	if object.GetDeletionTimestamp() == nil {
		return nil
	}
	kind, isRay := map[string]kube.Kind{"RayService": kube.RayServices, "RayCluster": kube.RayClusters}[object.GetKind()]
	overdue := waited > removalTimeout-time.Minute
	if object.GetKind() == "Pod" && overdue {
		return kube.Delete(ctx, s.In(s.Run.Namespace, kube.Pods), object, new(int64(0)))
	}
	finalizers := object.GetFinalizers()
	kept := slices.DeleteFunc(slices.Clone(finalizers), func(name string) bool {
		return name == redisFinalizer && s.OwnRedis || strings.HasPrefix(name, "ray.io/") && overdue
	})
	if !isRay || len(kept) == len(finalizers) {
		return nil
	}
	patch := unstructured.Unstructured{}
	patch.SetUID(object.GetUID())
	patch.SetFinalizers(append([]string{}, kept...))
	encoded, err := patch.MarshalJSON()
	if err == nil {
		_, err = s.In(s.Run.Namespace, kind).Patch(ctx, object.GetName(), types.MergePatchType, encoded, metav1.PatchOptions{})
	}
	return err
}
