package protocol

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAClusterMustRunTheBuildThatWasAskedFor(t *testing.T) {
	for _, c := range []struct {
		asked, version, commit string
		fits                   bool
	}{
		{"", "", "", true},
		{"2.54.0-py311", "2.54.0", "", true},
		{"2.54", "2.54.1+custom", "", true},
		{"2.5", "2.54.0", "", false},
		{"2.54.0", "2.54.0rc1", "", false},
		{"2.54.0", "", "", false},
		{"2.54.0.abc123", "2.54.0", "abc1234567", true},
		{"2.54.0.abc123", "2.54.0", "def1234567", false},
		{"nightly", "3.0.0.dev0", "", true},
		{"nightly", "2.54.0", "", false},
		{"nightly.260131.abc123-gpu", "3.0.0.dev0", "", false},
	} {
		err := BuildOfTag(c.asked).Check(map[string]string{"ray_version": c.version, "ray_commit": c.commit})
		assert.Equal(t, c.fits, err == nil, "%+v: %v", c, err)
	}
}
