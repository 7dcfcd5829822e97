package kuberay

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/fault"
	"github.com/longhaul-tests/longhaul/internal/kube"
	"github.com/longhaul-tests/longhaul/internal/protocol"
)

func TestARedisIsNotLostWhileTheRunsOwnKillIsOpen(t *testing.T) {
	s := &Target{folder: Folder(t.TempDir()), Cluster: Cluster{Client: &kube.Client{Site: kube.Site{OwnRedis: true}}}}
	kill := fault.Folder(t.TempDir())
	require.NoError(t, s.folder.NoteVictim(protocol.Victim{Part: Redis}, kill))
	assert.True(t, s.lostRedis(nil), "no delete has been sent")
	require.NoError(t, disk.WriteJSON(kill.Sent(), time.Now()))
	assert.False(t, s.lostRedis(nil))
	require.NoError(t, disk.WriteJSON(kill.Outcome(), protocol.Recovery{}))
	assert.True(t, s.lostRedis(nil), "its replacement was deleted")
}
