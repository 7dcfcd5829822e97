package bisect

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/longhaul-tests/longhaul/internal/protocol"
)

var (
	// fixedImage has a digest, or is one of Ray's own of a release or a commit.
	fixedImage = regexp.MustCompile(`@sha256:[0-9a-f]{64}$|^rayproject/ray[a-z-]*:(\d+\.\d+\.\d+|[0-9a-f]{6}\b|nightly\.\d{6}\.)`)
	// fixedValue is empty, true or false, a number with or without a unit, a version or a commit.
	fixedValue = regexp.MustCompile(`^(|true|false|-?\d+(\.\d+)*([a-zA-Z+%]{1,3}\d*)*|[0-9a-f]{6,64})$`)
)

// MayHaveMoved says whether a plan names what it tests by a tag, a branch or a path, so that
// a stored run of the same plan may have tested something else. Only a run could tell.
func MayHaveMoved(plan protocol.Plan, param string) bool {
	if c := plan.Cluster; c != nil && c.KubeRay != nil && !fixedImage.MatchString(string(c.KubeRay.Image)) {
		return true
	}
	return slices.ContainsFunc(append([]string{param}, plan.UnderTest...), func(name string) bool {
		value := fmt.Sprint(plan.Params[name])
		return plan.Params[name] != nil && !fixedValue.MatchString(value) && !fixedImage.MatchString(value)
	})
}
