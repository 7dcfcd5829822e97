package disk

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// lockWithAChild takes a lock, and starts a child that has a copy of its file until end is called.
func lockWithAChild(t *testing.T) (lock *FileLock, end func()) {
	lock, err := TryLock(filepath.Join(t.TempDir(), "lock"))
	require.NoError(t, err)
	child := exec.CommandContext(t.Context(), "cat")
	child.ExtraFiles = []*os.File{lock.File}
	input, err := child.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, child.Start())
	return lock, func() {
		require.NoError(t, input.Close())
		require.NoError(t, child.Wait())
	}
}

func isLocked(t *testing.T, lock *FileLock) bool {
	locked, err := Locked(lock.Name())
	require.NoError(t, err)
	return locked
}

func TestAClosedLockIsFreeThoughAChildHasItsFile(t *testing.T) {
	lock, end := lockWithAChild(t)
	defer end()
	assert.True(t, isLocked(t, lock))
	require.NoError(t, lock.Close())
	assert.False(t, isLocked(t, lock))
}

func TestALockThatIsHandedOverLastsAsLongAsTheChild(t *testing.T) {
	lock, end := lockWithAChild(t)
	lock.HandOver()
	_ = lock.Close()
	assert.True(t, isLocked(t, lock))
	end()
	assert.False(t, isLocked(t, lock))
}
