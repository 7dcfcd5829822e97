package machine

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/protocol"
)

func TestTheClaimsOfTheFirstReleaseNameTheirKindOfCluster(t *testing.T) {
	const onKubernetes = `"env": {"kubernetes": {"name": "run"}}`
	for stored, want := range map[string]protocol.ClusterKind{
		`"local": true`:                        protocol.KindLocal,
		`"local": true, ` + onKubernetes:       protocol.KindLocal,
		`"attach": {"address": "http://head"}`: protocol.KindAttach,
		onKubernetes:                           protocol.KindKubeRay,
		`"env": {}`:                            protocol.KindNone,
		`"cluster": "none", ` + onKubernetes:   protocol.KindNone,
	} {
		w := Workspace(t.TempDir())
		require.NoError(t, os.WriteFile(w.Path(claimFile), []byte("{"+stored+"}"), disk.Private))
		require.NoError(t, w.ChangeClaim(t.Context(), func(*Claim) error { return nil }))
		claim, _, err := w.Claim()
		require.NoError(t, err)
		assert.Equal(t, want, claim.Cluster, stored)
		assert.Equal(t, strings.Contains(stored, "head"), strings.Contains(string(claim.Attach), "head"), "its reaper reads that")
	}
}
