package e2e

import (
	"crypto/tls"
	"encoding/pem"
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
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/converter"

	"github.com/longhaul-tests/longhaul/internal/store/s3test"
	"github.com/longhaul-tests/longhaul/result"
)

func TestACodecServerSeesEveryPayload(t *testing.T) {
	defer light(t)()
	u := newUser(t)
	plain := startServer(u)
	var down atomic.Bool
	var refused atomic.Int64
	codec := converter.NewPayloadCodecHTTPHandler(converter.NewZlibCodec(converter.ZlibCodecOptions{AlwaysEncode: true}))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if down.Load() || r.Header.Get("Authorization") != "Bearer codec" || !strings.HasPrefix(r.URL.Path, "/release/") {
			refused.Add(1)
			http.Error(w, "no", http.StatusUnauthorized)
			return
		}
		codec.ServeHTTP(w, r)
	}))
	defer server.Close()
	file := u.write("test.yaml", "steps:\n  - command: touch began; until [ -e go ]; do sleep 0.1; done\n  - command: echo PLANTED; exit 3")

	u.setenv("TEMPORAL_CODEC_ENDPOINT=" + server.URL + "/{namespace}")
	assert.Contains(t, u.expect(result.ExitTemporal, "run", file).stderr.String(), "the codec server cannot be used")
	assert.Empty(t, listExecutions(t, plain, "").GetExecutions(), "nothing is sent unencoded")

	u.setenv("TEMPORAL_CODEC_AUTH=Bearer codec")
	worker := u.start("worker")
	u.expect(0, "run", file, "--id", "fails", "--detach")
	eventually(t, "the first step runs", func() bool { _, err := os.Stat(filepath.Join(u.dir, "began")); return err == nil })
	down.Store(true)
	u.write("go", "")
	eventually(t, "the worker meets the outage", func() bool { return refused.Load() > 10 })
	down.Store(false)
	assert.Contains(t, u.verdict(40, "run", file, "--id", "fails").Reason, "PLANTED")
	for _, execution := range listExecutions(t, plain, "").GetExecutions() {
		for events := plain.GetWorkflowHistory(t.Context(), execution.GetExecution().GetWorkflowId(), "", false, 0); events.HasNext(); {
			event, err := events.Next()
			require.NoError(t, err)
			assert.NotContains(t, event.String(), "echo PLANTED")
			assert.NotContains(t, event.String(), "exited with 3")
		}
	}

	u.expect(0, "run", u.write("long.yaml", "steps: [sleep: 1h]"), "--id", "cancelled", "--detach")
	assert.Equal(t, result.Cancelled, u.verdict(0, "cancel", "cancelled").Status)
	assert.Empty(t, u.sweep())
	assert.Regexp(t, `(?s)cancelled.*fails`, u.expect(0, "list").stdout.String())
	worker.signal(syscall.SIGTERM).exits(0)

	u.setenv("TEMPORAL_CODEC_ENDPOINT=")
	assert.Contains(t, u.expect(result.ExitUsage, "cancel", "fails").stderr.String(), "name its server in TEMPORAL_CODEC_ENDPOINT")
}

// host is a network namespace of the test's own, which has loopback.
type host struct {
	*user
	pid string
}

func newHost(t *testing.T) host {
	need(t, func() (string, error) {
		return "", exec.Command("unshare", "--net", "ip", "link", "set", "lo", "up").Run()
	})
	h := host{user: newUser(t)}
	holder := h.spawn("unshare", "--net", "sh", "-ec", "ip link set lo up; echo up; exec sleep infinity")
	t.Cleanup(func() { holder.signal(syscall.SIGKILL).exits(-1) })
	eventually(t, "the namespace is there", func() bool { return holder.stdout.String() != "" })
	h.pid = strconv.Itoa(holder.cmd.Process.Pid)
	h.prefix = []string{"nsenter", "--net", "--target=" + h.pid}
	return h
}

func (h host) sh(format string, args ...any) {
	h.spawn(append(h.prefix[:len(h.prefix):len(h.prefix)], "sh", "-ec", fmt.Sprintf(format, args...))...).exits(0)
}

// serve gives a server in the namespace that is not started yet.
func (h host) serve(address string, handler http.Handler) *httptest.Server {
	listener, err := inNetwork("/proc/"+h.pid+"/ns/net", func() (net.Listener, error) { return net.Listen("tcp", address) })
	require.NoError(h.t, err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: handler, ErrorLog: log.New(io.Discard, "", 0)}}
	h.t.Cleanup(func() { server.CloseClientConnections(); server.Close() })
	return server
}

// likeTemporalCloud asks for an API key, and refuses the health check to it.
func likeTemporalCloud(address string) http.Handler {
	transport := &http.Transport{Protocols: new(http.Protocols)}
	transport.Protocols.SetUnencryptedHTTP2(true)
	pass := &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(&url.URL{Scheme: "http", Host: address}) },
		Transport: transport, ErrorLog: log.New(io.Discard, "", 0),
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer the-api-key" || strings.HasPrefix(r.URL.Path, "/grpc.health") {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		pass.ServeHTTP(w, r)
	})
}

func TestARetryPassesOnAnotherMachineAfterOneLosesItsLink(t *testing.T) {
	defer light(t)()
	const hubIP = "10.77.0.1"
	hub, first, second, b := newHost(t), newHost(t), newHost(t), newBucket(t)
	startServer(hub.user)
	temporal := hub.env[len(hub.env)-2][len("TEMPORAL_ADDRESS="):]
	hub.sh("ip link add lan type bridge; ip addr add %s/24 dev lan; ip link set lan up", hubIP)
	for i, machine := range []host{first, second} {
		hub.sh("ip link add port%d type veth peer name eth0 netns %s; ip link set port%[1]d master lan up", i, machine.pid)
		machine.sh("ip addr add 10.77.0.%d/24 dev eth0; ip link set eth0 up", i+2)
	}
	front := hub.serve(hubIP+":7233", likeTemporalCloud(temporal))
	front.EnableHTTP2, front.TLS = true, &tls.Config{}
	front.StartTLS()
	hub.serve(hubIP+":8333", b.Config.Handler).Start()
	authority := filepath.Join(hub.dir, hub.write("ca.pem", "%s", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: front.Certificate().Raw})))
	for _, machine := range []host{hub, first, second} {
		machine.setenv(s3test.Env("http://" + hubIP + ":8333")...)
		machine.setenv("TEMPORAL_ADDRESS="+hubIP+":7233", "TEMPORAL_NAMESPACE=release", "TEMPORAL_API_KEY=the-api-key",
			"TEMPORAL_TLS_SERVER_CA_CERT_PATH="+authority, "TEMPORAL_TLS_SERVER_NAME=example.com", "LONGHAUL_PATIENCE=20s")
	}

	lost := first.start("worker", "--listen", "127.0.0.1:9090")
	first.sh("until curl -fs http://127.0.0.1:9090/readyz; do sleep 0.2; done")
	run := hub.start("run", "--id", "r", "--results", b.location, "--json", hub.write("test.yaml", `
steps:
  - {id: one, command: "echo one >> ran"}
  - {id: two, command: "echo two >> ran; [ $LONGHAUL_ATTEMPT != 1 ] || sleep 1000"}
`))
	eventually(t, "the first step is saved", func() bool {
		return strings.Contains(b.read("r/result.json"), `"passed"`) && len(first.processes("sleep 1000")) > 0
	})
	other := second.start("worker")
	hub.sh("ip link set port0 down")
	assert.Contains(t, run.exits(16).record().Reason, "no worker polls the machine's queue")

	passed := hub.verdict(0, "retry", "r", "--results", b.location)
	assert.Equal(t, 2, passed.Attempt)
	assert.Equal(t, 2, strings.Count(hub.read("ran"), "two"))
	stored := b.read("r/result.json")

	hub.sh("ip link set port0 up")
	eventually(t, "the machine that is back has swept its attempt", func() bool { return len(first.workspaces()) == 0 })
	assert.Empty(t, first.processes("sleep 1000"))
	assert.Equal(t, stored, b.read("r/result.json"))
	lost.signal(syscall.SIGTERM).exits(0)
	other.signal(syscall.SIGTERM).exits(0)
}
