package embedded

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
)

func TestOnlyADatabaseThatCanHoldNoRunIsRemoved(t *testing.T) {
	for name, c := range map[string]struct {
		beside []string
		stays  bool
	}{
		"unfinished":               {[]string{unfinishedFile}, false},
		"in use":                   {[]string{startsLock}, true},
		"copied from another home": {nil, true},
	} {
		e := &Installation{dir: t.TempDir()}
		for _, file := range append(c.beside, databaseFile, databaseFile+"-wal") {
			require.NoError(t, os.WriteFile(e.path(file), nil, disk.Private))
		}
		require.NoError(t, e.readyDatabase())
		assert.Equal(t, c.stays, disk.Exists(e.path(databaseFile)), name)
		assert.Equal(t, c.stays, disk.Exists(e.path(databaseFile+"-wal")), name)
	}
}
