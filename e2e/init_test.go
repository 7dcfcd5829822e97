package e2e

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestWhatInitWritesForAURLRuns(t *testing.T) {
	defer light(t)()
	u := newUser(t)
	const value = `it's "é" ${HOME} ${{ 1 }}`
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/a b" || r.URL.Query().Get("q") != value {
			http.Error(w, r.RequestURI, http.StatusNotFound)
		}
	}))
	defer service.Close()

	u.expect(0, "init", service.URL+"/a b?q="+value)
	record := u.verdict(0, "run", "url-test.yaml", "--set", "duration=3s", "--set", "max_p99_ms=60000")
	assert.Positive(t, metric(t, record, "traffic", "requests"))
	assert.Len(t, record.Gates, 2)
}

func TestWhatInitWritesForAShellScriptRuns(t *testing.T) {
	defer light(t)()
	u := newUser(t)
	const argument = `it's "é" #1 $(touch ran) ${{ 1 }}`
	script := u.write("my scripts/it's #1 ${x}.sh", "#!/bin/sh\r\nprintf %%s \"$1\" > argument\r\necho '{\"n\": 7}' > \"$TEST_OUTPUT_JSON\"\r\n")

	u.expect(0, "init", script, "--output", "test.yaml", "--", argument)
	assert.EqualValues(t, 7, metric(t, u.verdict(0, "run", "test.yaml"), "script", "n"))
	assert.Equal(t, argument, u.read("argument"))
}

// builtConfig has the options that `serve build` adds, whose ports are not those of a run's cluster.
const builtConfig = `
proxy_location: EveryNode
http_options: {host: 127.0.0.1, port: 8000}
grpc_options: {port: 9000, grpc_servicer_functions: []}
logging_config: {encoding: TEXT, log_level: INFO, logs_dir: null, enable_access_log: true}
applications:
- name: app1
  route_prefix: /
  import_path: greeter.main:app
  runtime_env: {}
  deployments:
  - {name: hello, num_replicas: 1, ray_actor_options: {num_cpus: 12}}
`

func TestWhatInitWritesForAServeConfigRuns(t *testing.T) {
	defer heavy(t)()
	u := newRayUser(t)
	u.write("greeter/main.py", "from ray import serve\n\napp = serve.deployment(name='hello')(lambda: 'hello').bind()\n")

	u.expect(0, "init", u.write("deploy/serve.yaml", builtConfig))
	record := u.verdict(0, "run", "serve-test.yaml", "--set", "duration=5s", "--set", "max_p99_ms=60000")
	assert.Positive(t, metric(t, record, "traffic", "requests"))
	assert.Len(t, record.Gates, 2)
}

func TestWhatInitWritesForAPythonScriptRuns(t *testing.T) {
	defer heavy(t)()
	u := newRayUser(t)
	u.write("my jobs/factor.py", "FACTOR = 6\n")
	script := u.write("my jobs/train.py", `import json, os, sys
import ray
from factor import FACTOR

ray.init()
product = ray.get(ray.remote(lambda n: n * FACTOR).remote(int(sys.argv[2])))
with open(os.environ["TEST_OUTPUT_JSON"], "w") as output:
    json.dump({"product": product}, output)
`)

	u.expect(0, "init", script, "--", "--epochs", "7")
	assert.EqualValues(t, 42, metric(t, u.verdict(0, "run", "train-test.yaml"), "script", "product"))
}

const helloService = `
apiVersion: v1
kind: ConfigMap
metadata: {name: hello-code}
data:
  hello.py: |
    from ray import serve

    app = serve.deployment(name="hello")(lambda: "hello").bind()
---
apiVersion: ray.io/v1
kind: RayService
metadata: {name: hello}
spec:
  serveConfigV2: |
    applications:
      - {name: hello, import_path: "hello:app", route_prefix: /hello}
  rayClusterConfig:
    headGroupSpec:
      rayStartParams: {num-cpus: "1", object-store-memory: "100000000"}
      template:
        spec:
          terminationGracePeriodSeconds: 1
          containers:
            - name: ray
              image: %q
              env: [{name: PYTHONPATH, value: /code}]
              volumeMounts: [{name: code, mountPath: /code}]
          volumes: [{name: code, configMap: {name: hello-code}}]
`

func TestWhatInitWritesForARayServiceRuns(t *testing.T) {
	defer heavy(t)()
	k := newKubeUser(t)

	k.expect(0, "init", k.write("hello.yaml", helloService, *rayImage))
	record := k.verdict(0, "run", "hello-test.yaml", "--set", "duration=5s", "--set", "max_p99_ms=60000")
	assert.Positive(t, metric(t, record, "traffic", "requests"))
	assert.Len(t, record.Gates, 2)
}
