package kuberay

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/cluster"
	"github.com/longhaul-tests/longhaul/internal/kube"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/machine/reexec"
	"github.com/longhaul-tests/longhaul/internal/ray"
)

// gatewayTask is the process that gives a cluster two addresses on loopback, for
// its dashboard and for Serve. Each connection goes to a pod that is there at the
// time, so the addresses outlive the head. It also watches the pods, whether or not a worker is there.
var gatewayTask = reexec.Task[kube.Site, Addresses]{Helper: "__gateway", InputFile: siteFile, OutputFile: addressesFile}

// gatewayRestarts ends a run whose gateway is killed again and again.
const gatewayRestarts = 100

// Addresses are URLs.
type Addresses struct {
	Dashboard string `json:"dashboard"`
	Serve     string `json:"serve"`
}

// gateway is restarted only by a worker inside the cluster. From outside, the test's requests
// pass through it, and those that failed meanwhile would be held against the product.
func (t *Target) gateway() machine.Supervisor {
	s := machine.Supervisor{
		Run: t.run, Name: "gateway", What: "the run's connection to the cluster", Task: gatewayTask.At(string(t.folder)).Mailbox,
	}
	if t.Inside() {
		s.MaxRestarts = gatewayRestarts
	}
	return s
}

func (t *Target) startGateway(ctx context.Context) (e cluster.Endpoints, err error) {
	if _, err := disk.WriteOnce(t.folder.Token(), rand.Text()); err != nil {
		return e, err
	}
	var addresses Addresses
	err = poll.Until(ctx, 50*time.Millisecond, func() (listening bool, err error) {
		addresses, listening, err = machine.Poll(ctx, t.gateway(), gatewayTask.At(string(t.folder)))
		return listening, err
	})
	e.DashboardURL, e.ServeURL = addresses.Dashboard, addresses.Serve
	if t.Inside() {
		e.ServeURL = t.Ray.ServeURL
	}
	e.Env = []string{
		"RAY_ADDRESS=" + e.DashboardURL, "RAY_DASHBOARD_ADDRESS=" + e.DashboardURL,
		"RAY_AUTH_MODE=token", "RAY_AUTH_TOKEN_PATH=" + t.folder.Token(), "RAY_AUTH_TOKEN=",
		"LONGHAUL_KUBE_CONTEXT=" + t.Pin.Context, "LONGHAUL_KUBE_NAMESPACE=" + t.Run.Namespace, "LONGHAUL_KUBE_NAME=" + t.Run.Name,
	}
	return e, err
}

// keepGateway says why the gateway has ended, unless the run itself has stopped it.
func (t *Target) keepGateway(ctx context.Context) error {
	status, err := t.gateway().Status()
	if err != nil || status.Exit.Stopped {
		return err
	}
	return t.gateway().Reconcile(ctx, status)
}

func init() { gatewayTask.Serve(runGateway) }

func runGateway(ctx context.Context, files reexec.Folder[kube.Site, Addresses], site kube.Site) error {
	folder := Folder(files.Dir)
	client, err := kube.Connect(site)
	if err != nil {
		return err
	}
	token, err := os.ReadFile(folder.Token())
	if err != nil {
		return err
	}
	// A successor takes the ports of the first, since the run has those in its history.
	addresses := Addresses{Dashboard: "127.0.0.1:0", Serve: "127.0.0.1:0"}
	if _, err := disk.ReadJSON(folder.Addresses(), &addresses); err != nil {
		return err
	}
	var listeners [2]net.Listener
	for i, address := range []string{addresses.Dashboard, addresses.Serve} {
		if listeners[i], err = net.Listen("tcp", strings.TrimPrefix(address, "http://")); err != nil {
			return err
		}
	}
	addresses = Addresses{Dashboard: "http://" + listeners[0].Addr().String(), Serve: "http://" + listeners[1].Addr().String()}
	if err := files.WriteOutput(addresses); err != nil {
		return err
	}
	c, ended := Cluster{client}, make(chan error)
	go c.recordLoss(ctx, folder)
	go func() {
		ended <- (&http.Server{Handler: c.guardedDashboard(string(token)), ReadHeaderTimeout: time.Minute}).Serve(listeners[0])
	}()
	go func() { ended <- c.forwardServe(listeners[1]) }()
	return <-ended
}

// guardedDashboard asks for the run's token, because every user of the machine can
// reach loopback, and whoever reaches a dashboard can run code in its cluster.
func (c Cluster) guardedDashboard(token string) http.Handler {
	proxy := &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(&url.URL{Scheme: "http", Host: "localhost"}) },
		Transport: &http.Transport{DialContext: c.DialHead, DisableKeepAlives: true},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			if _, ok := errors.AsType[apiError](err); ok {
				http.Error(w, ray.NoKubernetes+err.Error(), http.StatusServiceUnavailable)
				return
			}
			http.Error(w, "the head cannot be reached: "+err.Error(), http.StatusBadGateway)
		},
	}
	metrics := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL, r.Out.Header = &url.URL{Scheme: "http", Host: r.In.Host, Path: "/metrics"}, http.Header{}
		},
		Transport: &http.Transport{DialContext: c.dialNode, DisableKeepAlives: true}, ErrorHandler: proxy.ErrorHandler,
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+token)) != 1 {
			http.Error(w, "the run's token is needed", http.StatusUnauthorized)
			return
		}
		if target, ok := strings.CutPrefix(r.URL.Path, ray.NodeMetricsPath); ok {
			r.Host = target
			metrics.ServeHTTP(w, r)
			return
		}
		own, err := c.Token(r.Context())
		if err != nil {
			proxy.ErrorHandler(w, r, apiError{err})
			return
		}
		r.Header.Del("X-Ray-Authorization")
		r.Header.Del("Authorization")
		if own != "" {
			r.Header.Set("Authorization", "Bearer "+own)
		}
		proxy.ServeHTTP(w, r)
	})
}

// dialNode reaches only the cluster's own pods.
func (c Cluster) dialNode(ctx context.Context, _, address string) (net.Conn, error) {
	target, err := netip.ParseAddrPort(address)
	if err != nil {
		return nil, err
	}
	pods, err := c.Pods(ctx)
	for _, pod := range kube.Filter(pods, kube.Running) {
		if pod.Status.PodIP == target.Addr().String() {
			return c.Dial(ctx, pod, int(target.Port()))
		}
	}
	return nil, errors.Join(errors.New("no pod of the cluster has that address"), err)
}

// forwardServe takes the endpoints of the Serve service in turn, as that does.
func (c Cluster) forwardServe(listener net.Listener) error {
	var turn atomic.Uint32
	for {
		near, err := listener.Accept()
		if err != nil {
			return err
		}
		go func() {
			far, err := c.dialServe(context.Background(), int(turn.Add(1)))
			if err != nil {
				log.Printf("a connection to Serve failed: %v", err)
				_ = near.Close()
				return
			}
			kube.Splice(near, far, func() { _, _ = near.Close(), far.Close() })
		}()
	}
}

func (c Cluster) dialServe(ctx context.Context, turn int) (net.Conn, error) {
	pods, err := c.Pods(ctx)
	if err != nil {
		return nil, err
	}
	if pods = c.Endpoints(pods); len(pods) == 0 {
		return nil, errors.New("the service has no endpoint")
	}
	return c.Dial(ctx, pods[turn%len(pods)], c.Ray.ServePort)
}

// Endpoints gives those of the cluster's pods that its Serve service sends requests to.
func (c Cluster) Endpoints(pods []corev1.Pod) []corev1.Pod {
	return kube.Filter(pods, func(pod corev1.Pod) bool {
		if c.Ray.Kind == "RayService" {
			return pod.Labels[serveLabel] == "true" && kube.Ready(pod)
		}
		return IsHead(pod) && kube.Running(pod)
	})
}
