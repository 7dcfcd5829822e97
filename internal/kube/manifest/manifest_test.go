package manifest

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"pgregory.net/rapid"

	_ "github.com/longhaul-tests/longhaul/internal/base/seeded"
	"github.com/longhaul-tests/longhaul/step"
)

func TestAnyRunIDGivesANameThatKubeRayTakes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		id := rapid.String().Draw(t, "id")
		name := Name(id, "one")
		assert.Empty(t, validation.IsDNS1035Label(name))
		assert.LessOrEqual(t, len(name), 47)
		assert.NotEqual(t, name, Name(id, "another"))
	})
}

func TestOnlyAMovingTagIsPulledAgain(t *testing.T) {
	for image, want := range map[step.Image]corev1.PullPolicy{
		"ray": corev1.PullAlways, "ray:latest": corev1.PullAlways, "host:5000/ray:nightly-py311": corev1.PullAlways, "ray:2.54.0": corev1.PullIfNotPresent,
	} {
		assert.Equal(t, want, Run{}.PullPod(image).Spec.Containers[0].ImagePullPolicy, image)
	}
	assert.Equal(t, corev1.PullNever, Run{PullPolicy: "Never"}.PullPod("ray").Spec.Containers[0].ImagePullPolicy)
}
