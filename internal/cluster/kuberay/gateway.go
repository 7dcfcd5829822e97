package kuberay

import (
	"context"
	"crypto/subtle"
	"errors"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/kube"
	"github.com/longhaul-tests/longhaul/internal/machine/reexec"
	"github.com/longhaul-tests/longhaul/internal/ray"
)

// GatewayHelper is the process that gives a cluster two addresses on loopback, for
// its dashboard and for Serve. Each connection goes to a pod that is there at the
// time, so the addresses outlive the head.
const GatewayHelper = "__gateway"

// Folder holds what a run keeps of Kubernetes, in its workspace.
type Folder string

// Site is the path of the kube.Site.
func (f Folder) Site() string { return filepath.Join(string(f), "site.json") }

// Token is the path of the token that the gateway asks of the dashboard's clients.
func (f Folder) Token() string { return filepath.Join(string(f), "token") }

// Addresses is the path of the gateway's Addresses, once it listens.
func (f Folder) Addresses() string { return filepath.Join(string(f), "gateway.json") }

// Deployed is the path of a file that exists once the cluster has had apps.
func (f Folder) Deployed() string { return filepath.Join(string(f), "deployed") }

// Growing is the path of a file that exists while a step scales the cluster.
func (f Folder) Growing() string { return filepath.Join(string(f), "growing") }

// Archive holds the logs and events.
func (f Folder) Archive() kube.Archive { return kube.Archive(filepath.Join(string(f), "logs")) }

// Addresses are URLs.
type Addresses struct {
	Dashboard string `json:"dashboard"`
	Serve     string `json:"serve"`
}

func init() { reexec.Helper(GatewayHelper, func(dir string) error { return runGateway(Folder(dir)) }) }

func runGateway(folder Folder) error {
	client, err := kube.Open(folder.Site())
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
	if err := disk.WriteJSON(folder.Addresses(), addresses); err != nil {
		return err
	}
	c, ended := Cluster{client}, make(chan error)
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
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+token)) != 1 {
			http.Error(w, "the run's token is needed", http.StatusUnauthorized)
			return
		}
		own, err := c.Token(r.Context())
		if err != nil {
			proxy.ErrorHandler(w, r, apiError{err})
			return
		}
		r.Header.Del("X-Ray-Authorization")
		if r.Header.Del("Authorization"); own != "" {
			r.Header.Set("Authorization", "Bearer "+own)
		}
		proxy.ServeHTTP(w, r)
	})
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
	return kube.Keep(pods, func(pod corev1.Pod) bool {
		if c.Ray.Kind == "RayService" {
			return pod.Labels[serveLabel] == "true" && kube.Ready(pod)
		}
		return IsHead(pod) && kube.Running(pod)
	})
}
