package inject

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/cluster/kuberay"
	"github.com/longhaul-tests/longhaul/internal/kube"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// podServer is the part of Kubernetes' API that a pod kill uses.
type podServer struct {
	sync.Mutex
	pods []corev1.Pod
	// status, if set, answers every request.
	status  int
	deletes []metav1.DeleteOptions
	created []string
}

func (s *podServer) replace(name, uid string) {
	s.Lock()
	defer s.Unlock()
	s.pods = append(slices.DeleteFunc(s.pods, func(pod corev1.Pod) bool { return pod.Name == name }), corev1.Pod{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{Namespace: "tests", Name: name, UID: types.UID(uid)},
		Spec:       corev1.PodSpec{NodeName: "old-node", Containers: []corev1.Container{{Name: "main"}}},
		Status: corev1.PodStatus{
			Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
			ContainerStatuses: []corev1.ContainerStatus{
				{Name: "main", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}},
			},
		},
	})
}

func (s *podServer) change(edit func()) {
	s.Lock()
	defer s.Unlock()
	edit()
}

func (s *podServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.Lock()
	defer s.Unlock()
	const pods = "/api/v1/namespaces/tests/pods"
	w.Header().Set("Content-Type", "application/json")
	body, _ := io.ReadAll(r.Body)
	i := slices.IndexFunc(s.pods, func(pod corev1.Pod) bool { return r.URL.Path == pods+"/"+pod.Name })
	switch {
	case s.status != 0:
		w.WriteHeader(s.status)
	case r.URL.Path == pods && r.Method == http.MethodPost:
		if !r.URL.Query().Has("dryRun") {
			s.created = append(s.created, string(body))
		}
		w.Header().Set("Content-Type", r.Header.Get("Content-Type"))
		_, _ = w.Write(body)
	case r.URL.Path == pods:
		_ = json.NewEncoder(w).Encode(corev1.PodList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PodList"}, Items: s.pods})
	case i < 0:
		w.WriteHeader(http.StatusNotFound)
	case r.Method == http.MethodDelete:
		var options metav1.DeleteOptions
		_ = json.Unmarshal(body, &options)
		s.deletes = append(s.deletes, options)
		if options.Preconditions != nil && *options.Preconditions.UID != s.pods[i].UID {
			w.WriteHeader(http.StatusConflict)
			return
		}
		s.pods = slices.Delete(s.pods, i, i+1)
	default:
		_ = json.NewEncoder(w).Encode(s.pods[i])
	}
}

// newPods gives a server with the pods a, b and c, and a slot of a run that is pinned to it.
func newPods(t *testing.T) (*podServer, protocol.Slot) {
	s := &podServer{}
	for _, name := range []string{"a", "b", "c"} {
		s.replace(name, name+"-1")
	}
	api := httptest.NewServer(s)
	t.Cleanup(api.Close)
	kubeconfig := filepath.Join(t.TempDir(), "config")
	const settings = "current-context: c\ncontexts: [{name: c, context: {cluster: c}}]\nclusters: [{name: c, cluster: {server: %q}}]"
	require.NoError(t, os.WriteFile(kubeconfig, fmt.Appendf(nil, settings, api.URL), 0o600))
	pin, err := kube.Pin(step.Kubernetes{Kubeconfig: kubeconfig})
	require.NoError(t, err)

	slot := protocol.Slot{Index: 1, Role: protocol.RoleSelected}
	slot.Env.Workspace, slot.StepID = t.TempDir(), "kills"
	slot.Config = protocol.FaultConfig{Selector: new(step.Selector("app=victim")), Namespace: "tests"}
	require.NoError(t, disk.Mkdir(string(kubeFolder(slot))))
	require.NoError(t, disk.WriteJSON(kubeFolder(slot).Site(), kube.Site{Pin: pin}))
	return s, slot
}

func kubeFolder(slot protocol.Slot) kuberay.Folder {
	return kuberay.Folder(machine.Workspace(slot.Env.Workspace).Kubernetes())
}

// aimAtB gives the injector, and a job whose victim is the pod b.
func aimAtB(t *testing.T, slot protocol.Slot) (Injector, Job) {
	injector, err := open(slot, nil)
	require.NoError(t, err)
	slot.Victim = &protocol.Victim{Namespace: "tests", Name: "b", UID: "b-1", Peers: 3}
	return injector, Job{Slot: slot}
}

func TestThePodKillKeepsTheContract(t *testing.T) {
	testInjector(t, func(t *testing.T) arena {
		s, slot := newPods(t)
		return arena{slot, s.replace, func() { s.change(func() { s.status = http.StatusInternalServerError }) }}
	})
}

func TestAKillCarriesItsGrace(t *testing.T) {
	s, slot := newPods(t)
	slot.Config.Grace = new(step.Duration(7 * time.Second))
	injector, job := aimAtB(t, slot)
	_, err := injector.Inject(t.Context(), job.Slot)
	require.NoError(t, err)
	s.change(func() { assert.EqualValues(t, 7, *s.deletes[0].GracePeriodSeconds) })
}

func TestAKillThatIsForbiddenEndsTheStep(t *testing.T) {
	s, slot := newPods(t)
	injector, job := aimAtB(t, slot)
	s.change(func() { s.status = http.StatusForbidden })
	_, err := injector.Inject(t.Context(), job.Slot)
	code, reason := verdict.Of(err)
	assert.Equal(t, result.ExitCluster, code)
	assert.Contains(t, reason, "cannot delete the pod b: ")
}

func TestAPodThatOutlastsItsGraceIsNotTheProductsFault(t *testing.T) {
	s, slot := newPods(t)
	injector, job := aimAtB(t, slot)
	for graceLeft, code := range map[time.Duration]int{time.Hour: result.ExitStepFailed, -time.Hour: result.ExitCluster} {
		s.change(func() { s.pods[1].DeletionTimestamp = &metav1.Time{Time: time.Now().Add(graceLeft)} })
		health := injector.Health(t.Context(), job)
		assert.Equal(t, []any{"the pod b has not ended", code, false}, []any{health.Lack, health.Code, health.Unhit})
	}
}

func TestTheRunsRedisIsReplacedOnceItIsGone(t *testing.T) {
	s, slot := newPods(t)
	injector, job := aimAtB(t, slot)
	job.Victim.Part = kuberay.Redis
	require.NoError(t, injector.Prepare(t.Context(), &job))
	noted, _ := kubeFolder(slot).LastKill(kuberay.Redis)
	assert.EqualValues(t, filepath.Join(slot.Env.Workspace, "steps", "kills", "kill-1"), noted)
	assert.True(t, injector.Health(t.Context(), job).Unhit)

	_, err := injector.Inject(t.Context(), job.Slot)
	require.NoError(t, err)
	require.Equal(t, "the pod b is being replaced", injector.Health(t.Context(), job).Lack)
	s.change(func() {
		require.Len(t, s.created, 1)
		assert.Contains(t, s.created[0], "redis-server")
		assert.NotContains(t, s.created[0], "old-node")
		assert.NotContains(t, s.created[0], "b-1")
	})
}

func TestATimerReadsTheJobThatTheFirstReleaseWrote(t *testing.T) {
	var job Job
	require.NoError(t, json.Unmarshal([]byte(`{"folder": "/w/kubernetes", "replacement": {"metadata": {"name": "redis"}},
		"kill": {"env": {"workspace": "/w"}, "config": {"recover_within": "5m"}, "index": 2, "victim": {"name": "redis"}}}`), &job))
	assert.Equal(t, []any{protocol.PodKill, "/w", 2, "redis"}, []any{job.Kind, job.Env.Workspace, job.Index, job.Victim.Name})
	assert.Equal(t, 5*time.Minute, job.Config.RecoverWithin.Std())
	assert.JSONEq(t, `{"metadata": {"name": "redis"}}`, string(job.Saved))
}
