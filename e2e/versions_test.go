package e2e

import (
	"context"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/machine/install"
	"github.com/longhaul-tests/longhaul/internal/ray"
)

func pythonWithRay(version string) program {
	return findOnce(func(in install.Installer, ctx context.Context) (install.Program, error) {
		return in.Ray(ctx, version, "")
	})
}

const scaleApp = `
from ray import serve

@serve.deployment
class Scale:
    def __init__(self, factor):
        self.factor = factor

    def __call__(self, request):
        return repr(self.factor)

def build(args):
    return Scale.bind(args["factor"])
`

func TestOlderRaysRunAJobAndAnApp(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"2.39.0", "2.52.1"} {
		t.Run(version, func(t *testing.T) {
			defer heavy(t)()
			u := newRayUser(t)
			u.setenv("LONGHAUL_PYTHON=" + need(t, pythonWithRay(version)))
			u.write("app/scale.py", scaleApp)
			u.write("app/serve.yaml", "applications: [{name: scale, route_prefix: /scale, import_path: 'scale:build', args: {factor: 2.0}}]")
			record := u.verdict(0, "run", u.write("test.yaml", `
cluster: {local: {ray_version: %s}}
steps:
  - job:
      run: |
        echo '{"answer": 42}' > "$TEST_OUTPUT_JSON"
  - serve: {config: app/serve.yaml}
  - serve: echo
  - check: {url: /echo, body: hi 0}
  - check: {url: /scale, body: "2.0"}
gates: [job.answer == 42, cluster.memory_mb.proxy.max > 0]
`, version))
			assert.Equal(t, version, record.Environment["ray_version"])
		})
	}
}

const standingRequest = `from ray.core.generated.autoscaler_pb2 import GetClusterStatusReply as R; ` +
	`r = R.FromString(ray.experimental.internal_kv.internal_kv_get_gcs_client().get_cluster_status()); ` +
	`print('=' + ' '.join(str(r.cluster_resource_state.cluster_resource_constraints).split()))`

func TestAClusterWithAutoscalerV2AndTokensByDefault(t *testing.T) {
	defer heavy(t)()
	owner := newRayUser(t)
	run := owner.start("run", owner.write("test.yaml", `
cluster: {local: {env: {RAY_enable_autoscaler_v2: "1"}}}
steps:
  - command: echo "$RAY_API_SERVER_ADDRESS $(cat "$RAY_AUTH_TOKEN_PATH")" > cluster
  - sleep: 1h
`))
	defer func() { run.signal(syscall.SIGINT).exits(130) }()
	eventually(t, "the cluster is up", func() bool { return strings.HasSuffix(owner.read("cluster"), "\n") })
	words := strings.Fields(owner.read("cluster"))
	h := &hosted{direct: ray.Client{URL: words[0], Token: words[1]}}
	before := h.python(t, "theirs", "from ray.autoscaler.sdk import request_resources; "+
		"request_resources(bundles=[{'CPU': 2}], bundle_label_selectors=[{'zone': '!west'}]); "+standingRequest)
	require.Contains(t, before, "west")

	guest := newUser(t)
	guest.setenv("HOME="+guest.dir, "RAY_AUTH_MODE=", "RAY_AUTH_TOKEN=", "RAY_AUTH_TOKEN_PATH=")
	guest.write(".ray/auth_token", "%s\n", h.direct.Token)
	file := guest.write("test.yaml", "params: {ray_version: ''}\ncluster: {local: {ray_version: '${{ ray_version }}'}}\nsteps: [scale: {cpus: 4}]")
	assert.Empty(t, guest.verdict(0, "run", file, "--ray-address", h.direct.URL, "--allow-scaling").CleanupError)
	assert.Equal(t, before, h.python(t, "after", standingRequest))

	record := guest.verdict(11, "run", file, "--ray-address", h.direct.URL, "--set", "ray_version=2.39")
	assert.Equal(t, "the test is at fault: it asks for Ray 2.39, and the cluster runs Ray 2.54.0", record.Reason)
}
