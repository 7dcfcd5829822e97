package workflows

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/result"
)

func TestAStepOfTheFirstReleaseHasTheTraitsOfItsKind(t *testing.T) {
	kinds, err := Kinds()
	require.NoError(t, err)
	for _, name := range []string{"scale", "wait_nodes", "serve", "check", "warm_up", "load", "kill_pods", "actors", "job", "command", "sleep"} {
		kind, found := kinds.Lookup(name)
		require.True(t, found, name)
		assert.Equal(t, kind.Traits(), result.Step{Kind: name}.Traits(), name)
	}
}
