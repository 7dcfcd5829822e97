package e2e

import (
	"bytes"
	"cmp"
	"context"
	"encoding/pem"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/longhaul-tests/longhaul/internal/kube"
)

var (
	kubeContext = flag.String("kube-context", "", "run the tests on this context of your kubeconfig, which has KubeRay, instead of the testbed")
	rayImage    = flag.String("ray-image", "", "the image of Ray")
	redisImage  = flag.String("redis-image", "", "the image of Redis")
	locustImage = flag.String("locust-image", "", "the image of Locust")
)

func chooseImages() {
	defaults := []string{"testbed.local/ray:2.54.0", "testbed.local/redis:7", "testbed.local/locust:2"}
	if *kubeContext != "" {
		defaults = []string{"rayproject/ray:2.54.0", "redis:7", "locustio/locust:2.43.3"}
	}
	for i, image := range []*string{rayImage, redisImage, locustImage} {
		*image = cmp.Or(*image, defaults[i])
	}
}

// testbed runs the script, for a cluster that only these tests use.
func testbed(args ...string) (string, error) {
	cmd := exec.Command("../testbed/testbed.sh", args...)
	cmd.Env = append(os.Environ(), "TESTBED_NAME="+cmp.Or(os.Getenv("TESTBED_NAME"), "e2e"))
	output, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("testbed.sh %s: %w: %s", strings.Join(args, " "), err, output)
	}
	return strings.TrimSpace(string(output)), err
}

// testbedUp is how the testbed was last started: "with" KubeRay, "bare", or not at all.
var testbedUp struct {
	sync.Mutex
	mode string
}

// startTestbed starts it afresh unless it is up that way, so only a test that runs alone may ask for a bare one.
func startTestbed(mode string) (string, error) {
	testbedUp.Lock()
	defer testbedUp.Unlock()
	if _, err := testbed("installed"); err != nil || os.Geteuid() != 0 {
		return "", errors.New("Kubernetes is needed: run testbed/testbed.sh install and the tests as root, or give -kube-context")
	}
	if testbedUp.mode != mode {
		testbedUp.mode = "starting"
		for _, args := range [][]string{{"down"}, {"up", mode}} {
			if _, err := testbed(args...); err != nil {
				return "", err
			}
		}
		testbedUp.mode = mode
	}
	return testbed("exec", "printenv", "KUBECONFIG")
}

func stopTestbed() {
	if testbedUp.mode != "" {
		_, _ = testbed("down")
	}
}

func needTestbed(t *testing.T) {
	if *kubeContext != "" {
		t.Skip("this needs a cluster that it can change at will")
	}
}

// kubeUser has a namespace of their own, and reaches the API server through a proxy
// of the test's. On the testbed that is their only way in, as for a worker outside
// a real cluster. When the test ends, the namespace must hold only what the test put there.
type kubeUser struct {
	*user
	namespace string
	core      corev1client.CoreV1Interface
	dynamic   dynamic.Interface
	proxy     *httptest.Server
	// hook sees each of the user's requests first. It calls pass to have it served.
	hook atomic.Pointer[func(w http.ResponseWriter, r *http.Request, pass http.Handler)]

	mu sync.Mutex
	// deleted has the UID of each pod that the API server deleted for the user, once for each time.
	deleted []string
	own     []string
}

func newKubeUser(t *testing.T) *kubeUser { return newKubeUserOn(t, "with") }

func newKubeUserOn(t *testing.T, mode string) *kubeUser {
	rules, netns := clientcmd.NewDefaultClientConfigLoadingRules(), ""
	if *kubeContext == "" {
		rules.ExplicitPath = need(t, func() (string, error) { return startTestbed(mode) })
		netns = need(t, func() (string, error) { return testbed("netns") })
	}
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: *kubeContext}).ClientConfig()
	require.NoError(t, err)
	config.QPS, config.NextProtos = -1, []string{"http/1.1"} // A stream needs an upgrade.
	if netns != "" {
		config.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
			return inNetwork(netns, func() (net.Conn, error) { return new(net.Dialer).DialContext(ctx, network, address) })
		}
	}
	k := &kubeUser{core: corev1client.NewForConfigOrDie(config), dynamic: dynamic.NewForConfigOrDie(config)}
	k.startProxy(t, config)
	namespace, err := k.core.Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "longhaul-test-"}}, metav1.CreateOptions{})
	require.NoError(t, err)
	k.namespace = namespace.Name
	t.Cleanup(func() { _ = k.core.Namespaces().Delete(context.Background(), k.namespace, metav1.DeleteOptions{}) })
	eventually(t, "the namespace is ready", func() bool { return len(k.objects()) >= 2 })
	k.own = k.objects()

	k.user = newUser(t)
	k.setenv("KUBECONFIG="+filepath.Join(k.dir, "kubeconfig"), "RAY_IMAGE=")
	k.writeKubeconfig(func(*clientcmdapi.Config) {})
	t.Cleanup(func() {
		if !t.Failed() {
			k.assertNothingIsLeft()
		}
	})
	return k
}

// assertNothingIsLeft waits only for what KubeRay made for a cluster. That is Kubernetes' to collect, which may not know a new CRD yet.
func (k *kubeUser) assertNothingIsLeft() {
	k.t.Helper()
	isKubeRays := func(object string) bool { return strings.HasSuffix(object, "-head-svc") }
	assert.Empty(k.t, slices.DeleteFunc(slices.DeleteFunc(k.objects(), k.isOwn), isKubeRays), "objects are left")
	eventually(k.t, "KubeRay's services are gone", func() bool { return !slices.ContainsFunc(k.objects(), isKubeRays) })
}

// restrict has the namespace enforce the `restricted` level. On the testbed, each pod also gets a sidecar before its own containers.
func (k *kubeUser) restrict() {
	const labels = `{"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted", "sidecar": "injected"}}}`
	_, err := k.core.Namespaces().Patch(k.t.Context(), k.namespace, types.MergePatchType, []byte(labels), metav1.PatchOptions{})
	require.NoError(k.t, err)
}

func (k *kubeUser) isOwn(object string) bool {
	return slices.ContainsFunc(k.own, func(own string) bool { return strings.HasPrefix(object, own) })
}

func (k *kubeUser) startProxy(t *testing.T, config *rest.Config) {
	server, err := url.Parse(config.Host)
	require.NoError(t, err)
	transport, err := rest.TransportFor(config)
	require.NoError(t, err)
	pass := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(server) }, Transport: transport, FlushInterval: -1,
		ModifyResponse: k.noteDelete, ErrorLog: log.New(io.Discard, "", 0),
	}
	k.proxy = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Del("Authorization"); r.Method == http.MethodDelete {
			r.Header.Set("Accept", "application/json")
			var done func()
			r, done = outlivingItsSender(r) // Its reply is the record of the delete.
			defer done()
		}
		if hook := k.hook.Load(); hook != nil {
			(*hook)(w, r, pass)
			return
		}
		pass.ServeHTTP(w, r)
	}))
	k.proxy.Config.ErrorLog = pass.ErrorLog
	k.proxy.StartTLS()
	t.Cleanup(func() { k.proxy.CloseClientConnections(); k.proxy.Close() })
}

// outlivingItsSender gives a request that a reverse proxy carries out even if its sender dies.
// It has a deadline, because with a context that cannot end the proxy watches the connection.
func outlivingItsSender(r *http.Request) (_ *http.Request, done func()) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), patience)
	return r.WithContext(ctx), cancel
}

func (k *kubeUser) noteDelete(resp *http.Response) error {
	if resp.Request.Method != http.MethodDelete || resp.StatusCode >= 300 {
		return nil
	}
	body, err := io.ReadAll(resp.Body)
	resp.Body = io.NopCloser(bytes.NewReader(body))
	var object unstructured.Unstructured
	// A run deletes its other pods to clean up.
	if object.UnmarshalJSON(body) == nil && object.GetKind() == "Pod" && slices.Contains([]string{"", "ray"}, object.GetLabels()["longhaul/role"]) {
		k.mu.Lock()
		defer k.mu.Unlock()
		k.deleted = append(k.deleted, string(object.GetUID()))
	}
	return err
}

func (k *kubeUser) deletedUIDs() []string {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.Clone(k.deleted)
}

func (k *kubeUser) intercept(hook func(w http.ResponseWriter, r *http.Request, pass http.Handler)) {
	k.hook.Store(&hook)
}

func (k *kubeUser) writeKubeconfig(change func(*clientcmdapi.Config)) {
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: k.proxy.Certificate().Raw})
	config := clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"test": {Server: k.proxy.URL, CertificateAuthorityData: authority}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"test": {Token: "the proxy has the real one"}},
		Contexts:       map[string]*clientcmdapi.Context{"test": {Cluster: "test", AuthInfo: "test", Namespace: k.namespace}},
		CurrentContext: "test",
	}
	change(&config)
	require.NoError(k.t, clientcmd.WriteToFile(config, filepath.Join(k.dir, "kubeconfig.new")))
	require.NoError(k.t, os.Rename(filepath.Join(k.dir, "kubeconfig.new"), filepath.Join(k.dir, "kubeconfig")))
}

func resourceOf(apiVersion, kind string) schema.GroupVersionResource {
	version, _ := schema.ParseGroupVersion(apiVersion)
	return version.WithResource(strings.ToLower(kind) + "s")
}

// objects names what is in the namespace, as "Kind/name".
func (k *kubeUser) objects() (names []string) {
	for apiVersion, kinds := range map[string]string{
		"v1": "Pod Service ConfigMap Secret ServiceAccount", "ray.io/v1": "RayService RayCluster", "apps/v1": "Deployment", "batch/v1": "Job",
		"rbac.authorization.k8s.io/v1": "Role RoleBinding",
	} {
		names = append(names, k.list(k.namespace, apiVersion, strings.Fields(kinds)...)...)
	}
	return names
}

func (k *kubeUser) list(namespace, apiVersion string, kinds ...string) (names []string) {
	for _, kind := range kinds {
		if list, err := k.dynamic.Resource(resourceOf(apiVersion, kind)).Namespace(namespace).List(context.Background(), metav1.ListOptions{}); err == nil {
			for _, object := range list.Items {
				names = append(names, kind+"/"+object.GetName())
			}
		}
	}
	return names
}

// apply creates objects of the test's own.
func (k *kubeUser) apply(format string, args ...any) {
	k.t.Helper()
	for decoder := yaml.NewYAMLOrJSONDecoder(strings.NewReader(fmt.Sprintf(format, args...)), 4096); ; {
		var object unstructured.Unstructured
		err := decoder.Decode(&object)
		if errors.Is(err, io.EOF) {
			return
		}
		require.NoError(k.t, err)
		_, err = k.dynamic.Resource(resourceOf(object.GetAPIVersion(), object.GetKind())).Namespace(k.namespace).Create(k.t.Context(), &object, metav1.CreateOptions{})
		require.NoError(k.t, err)
		k.own = append(k.own, object.GetKind()+"/"+object.GetName(), "Pod/"+object.GetName())
	}
}

// running gives the pods of a selector that are ready and not being deleted.
func (k *kubeUser) running(selector string) []corev1.Pod {
	list, err := k.core.Pods(k.namespace).List(k.t.Context(), metav1.ListOptions{LabelSelector: selector})
	require.NoError(k.t, err)
	return slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool {
		return pod.DeletionTimestamp != nil || !kube.MainStatus(pod).Ready
	})
}

func (k *kubeUser) awaitRunning(selector string, count int) (pods []corev1.Pod) {
	k.t.Helper()
	eventually(k.t, selector+" runs", func() bool { pods = k.running(selector); return len(pods) >= count })
	return pods
}

// chaos gives the command of the built-in test, at its smoke size.
func chaos(id string, set ...string) []string {
	args := []string{"run", "serve-chaos", "--size", "smoke", "--id", id, "--json"}
	for _, pair := range append([]string{"image=" + *rayImage, "redis_image=" + *redisImage, "locust_image=" + *locustImage}, set...) {
		args = append(args, "--set", pair)
	}
	return args
}
