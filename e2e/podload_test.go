package e2e

import (
	"fmt"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/longhaul-tests/longhaul/internal/kube"
)

// counter fails every tenth request and any without its secret. /count gives how many it has had.
// A POST gets its body back, in hex, and a PUT as many lines as its body says.
const counter = `
apiVersion: v1
kind: Pod
metadata: {name: counter, labels: {app: counter}}
spec:
  terminationGracePeriodSeconds: 0
  containers:
    - name: counter
      image: %q
      readinessProbe: {httpGet: {path: /count, port: 8000}, periodSeconds: 1, timeoutSeconds: 30}
      command:
        - python
        - -c
        - |
          import http.server, threading
          lock, served = threading.Lock(), 0
          class Handler(http.server.BaseHTTPRequestHandler):
              protocol_version = "HTTP/1.1"
              def do_GET(self):
                  global served
                  with lock:
                      served += self.path != "/count"
                      count = served
                  good = self.path == "/count" or count %% 10 and self.headers["Key"] == "$$(X) s3cret" and self.path == "/?key=k%%20y"
                  self.send_response(200 if good else 503)
                  self.send_header("Content-Length", len(str(count)))
                  self.end_headers()
                  self.wfile.write(str(count).encode())
              def do_POST(self): self.answer(lambda got: got.hex().encode())
              def do_PUT(self): self.answer(lambda got: b"{}\n" * int(got))
              def answer(self, reply):
                  body = reply(self.rfile.read(int(self.headers["Content-Length"])))
                  self.send_response(200)
                  self.send_header("Content-Length", str(len(body)))
                  self.end_headers()
                  self.wfile.write(body)
              def log_message(self, *args): pass
          http.server.ThreadingHTTPServer(("", 8000), Handler).serve_forever()
`

// withCounter gives a test of a load from pods against the counter, and a way to read that.
func withCounter(k *kubeUser, fields string) (file string, served func() int) {
	k.apply(counter, *locustImage)
	k.setenv("KEY=s3cret", "QUERY_KEY=k y")
	file = k.write("test.yaml", `
steps:
  - load:
      on: pod
      url: http://%s:8000/
      headers: {Key: {text: "$(X) ", env: KEY}}
      query: {key: {env: QUERY_KEY}}
      users: 4
      rate_per_user: 10
      request_timeout: 30s
      max_unmeasured: 5m
      duration: forever
      %s
gates: [load.availability > 0.85]
`, k.awaitRunning("app=counter", 1)[0].Status.PodIP, strings.ReplaceAll(fields, ", ", "\n      "))
	return file, func() int {
		reply, err := k.core.Pods(k.namespace).ProxyGet("http", "counter", "8000", "/count", nil).DoRaw(k.t.Context())
		require.NoError(k.t, err)
		count, err := strconv.Atoi(string(reply))
		require.NoError(k.t, err)
		return count
	}
}

func podTools() map[string]string {
	return map[string]string{
		"locust":  fmt.Sprintf("tool: locust, workers: 2, image: %s", *locustImage),
		"builtin": fmt.Sprintf("image: %s, binary: %s", *rayImage, binary),
	}
}

func awaitMore(t *testing.T, served func() int, n int) {
	t.Helper()
	goal := served() + n
	eventually(t, "more requests arrive", func() bool { return served() >= goal })
}

func TestALoadOnPodsOutlivesTheWorkerAndItsRelay(t *testing.T) {
	t.Parallel()
	for tool, fields := range podTools() {
		t.Run(tool, func(t *testing.T) {
			defer light(t)()
			k := newKubeUser(t)
			file, served := withCounter(k, fields)
			k.expect(0, "run", file, "--id", "pods", "--detach")
			awaitMore(t, served, 100)
			k.signal("--embedded-run", syscall.SIGKILL)
			k.signal("__relay", syscall.SIGKILL)
			awaitMore(t, served, 100)

			record := k.verdict(0, "finish", "pods")
			assert.EqualValues(t, served(), metric(t, record, "load", "requests"))
			assert.EqualValues(t, served()/10, metric(t, record, "load", "failures"))
			assert.Positive(t, metric(t, record, "load", "latency_p99_ms"))
			assert.Empty(t, record.CleanupError)
		})
	}
}

func TestSamplesThatARotationTookFromTheLogAreNotLost(t *testing.T) {
	t.Parallel()
	tools := podTools()
	tools["builtin"] = "image: localhost:5000/shell:latest, binary: " + binary
	for tool, fields := range tools {
		t.Run(tool, func(t *testing.T) {
			defer light(t)()
			needTestbed(t)
			k := newKubeUser(t)
			file, served := withCounter(k, strings.Replace(fields, "workers: 2, ", "", 1))
			if k.restrict(); tool == "builtin" {
				_, err := testbed("push", "shell:latest", "/usr/bin/true")
				require.NoError(t, err)
			}
			k.expect(0, "run", file, "--id", "rotated", "--detach")
			awaitMore(t, served, 100)
			k.signal("--embedded-run", syscall.SIGKILL)
			k.signal("__relay", syscall.SIGKILL)
			awaitMore(t, served, 200)

			leader := k.awaitRunning("longhaul/role=load", 1)[0]
			_, err := testbed("exec", "kubectl", "exec", "-n", k.namespace, leader.Name, "-c", "load", "--",
				"sh", "-c", `yes "$(printf %01000d 0)" | head -n 11000 >/proc/1/fd/1`)
			require.NoError(t, err)
			eventually(t, "the log is rotated", func() bool {
				log, err := k.core.RESTClient().Get().Namespace(k.namespace).Resource("pods").Name(leader.Name).SubResource("log").
					Param("container", "load").Param("limitBytes", "10000").DoRaw(t.Context())
				return err == nil && !strings.Contains(string(log), `"begin"`)
			})

			record := k.verdict(0, "finish", "rotated")
			assert.EqualValues(t, served(), metric(t, record, "load", "requests"))
			if tool == "builtin" {
				assert.Contains(t, kube.Main(leader).Image, "localhost:5000/shell:latest@sha256:", "the registry's digest pins it")
			}
		})
	}
}

func TestAPodGetsTheBodies(t *testing.T) {
	defer light(t)()
	k := newKubeUser(t)
	k.apply(counter, *locustImage)
	record := k.verdict(0, "run", k.write("test.yaml", `
steps:
  - load: {on: pod, url: "http://%s:8000/", method: POST, request_body_file: %s, body: 00ff, rate: 5, duration: 2s, max_unmeasured: 5m, %s}
  - {id: streams, load: {on: pod, url: "http://%[1]s:8000/", %[3]s, %[4]s}}
`, k.awaitRunning("app=counter", 1)[0].Status.PodIP, k.write("body.bin", binaryBody), podTools()["builtin"], k.stagedStreams()))
	assertStagedStreams(t, record, "streams")
	assert.Zero(t, metric(t, record, "load", "failures"))
	assert.Empty(t, record.CleanupError)
}

func TestALostLoadPodIsReplacedAndItsTimeIsUnmeasured(t *testing.T) {
	t.Parallel()
	for tool, fields := range podTools() {
		t.Run(tool, func(t *testing.T) {
			defer light(t)()
			k := newKubeUser(t)
			file, served := withCounter(k, fields)
			k.expect(0, "run", file, "--id", "lost", "--detach")
			awaitMore(t, served, 200)
			pods := k.running("longhaul/role=load")
			last := pods[len(pods)-1] // Of Locust's pods, a worker.
			require.NoError(t, k.core.Pods(k.namespace).Delete(t.Context(), last.Name, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}))
			eventually(t, "the pods are replaced", func() bool {
				now := k.running("longhaul/role=load")
				return len(now) == len(pods) && now[0].UID != pods[0].UID
			})
			awaitMore(t, served, 200)

			record := k.verdict(0, "finish", "lost")
			assert.Positive(t, metric(t, record, "load", "unmeasured_s"))
			assert.Greater(t, metric(t, record, "load", "requests"), 200.0)
			assert.LessOrEqual(t, metric(t, record, "load", "requests"), float64(served()))
			assert.Contains(t, k.expect(0, "logs", "lost").stdout.String(), "The load's pods are replaced: ")
		})
	}
}
