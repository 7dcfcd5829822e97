package kuberay

import (
	"testing"

	rayv1 "github.com/ray-project/kuberay/ray-operator/apis/ray/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/yaml"
)

func TestWhichGroupsMayOfferAGPU(t *testing.T) {
	const plain, device = "template: {spec: {containers: [{}]}}", "template: {spec: {containers: [{resources: {limits: {nvidia.com/gpu: 1}}}]}}"
	for group, want := range map[string]bool{
		plain:                       false,
		"replicas: 0, " + device:    true,
		"maxReplicas: 0, " + device: false,
		`rayStartParams: {num-gpus: "1"}, ` + plain:  true,
		`rayStartParams: {num-gpus: "0"}, ` + device: false,
		`resources: {GPU: "1"}, ` + plain:            true,
	} {
		var spec rayv1.RayClusterSpec
		require.NoError(t, yaml.Unmarshal([]byte("headGroupSpec: {"+plain+"}\nworkerGroupSpecs: [{"+group+"}]"), &spec))
		assert.Equal(t, want, mayOffer(spec, "GPU", 1), group)
	}
}
