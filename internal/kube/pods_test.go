package kube

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/longhaul-tests/longhaul/step"
)

func TestOnlyADigestOfTheSameRepositoryPins(t *testing.T) {
	digest := "sha256:" + strings.Repeat("a", 64)
	const image = "rayproject/ray:nightly"
	for id, want := range map[string]string{
		"docker.io/rayproject/ray@" + digest:            image + "@" + digest,
		"docker-pullable://rayproject/ray@" + digest:    image + "@" + digest,
		"docker.io/library/import-2026-01-01@" + digest: image,
		digest: image,
	} {
		assert.EqualValues(t, want, Pinned(image, id))
	}
	given := step.Image("rayproject/ray@" + digest)
	assert.Equal(t, given, Pinned(given, "docker.io/rayproject/ray@sha256:"+strings.Repeat("b", 64)))
}
