package worker

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
)

type failedTokens struct {
	client.Client
	tokens []string
}

func (f *failedTokens) CompleteActivity(_ context.Context, token []byte, _ any, _ error) error {
	f.tokens = append(f.tokens, string(token))
	return nil
}

func TestOnlyTheQueuesOrphansAreHandedBack(t *testing.T) {
	a := attempts{Dir: t.TempDir(), Prefix: "queue@"}
	a.note([]byte("ended"))()
	defer a.note([]byte("running"))()
	for name, token := range map[string]string{"queue@1": "orphan", "other@1": "another queue's"} {
		require.NoError(t, os.WriteFile(filepath.Join(a.Dir, name), []byte(token), 0o600))
	}
	var c failedTokens
	a.handBackOrphans(&c)
	a.handBackOrphans(&c)
	assert.Equal(t, []string{"orphan"}, c.tokens)
}
