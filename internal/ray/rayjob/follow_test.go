package rayjob

import (
	"context"
	"encoding/json"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/ray"
)

// followerOf follows a job that has ended, on a dashboard that gives its record and its log.
func followerOf(t *testing.T, record []byte, log string) *Follower {
	dashboard := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/logs") {
			_ = json.NewEncoder(w).Encode(map[string]string{"logs": log})
		} else {
			_, _ = w.Write(record)
		}
	}))
	t.Cleanup(dashboard.Close)
	folder := Folder(t.TempDir())
	return &Follower{Job: Job{ID: "job", Access: Access{Attached: &protocol.AttachCluster{Address: dashboard.URL}}}, Folder: folder, StopFile: folder.path("stop")}
}

// The records are Ray 2.54's.
func TestARuntimeEnvThatFailsNamesItsCause(t *testing.T) {
	for name, want := range map[string]End{
		"index-closed":      {Code: 14, Reason: "package index cannot be reached: .*port=1.*Connection refused"},
		"package-missing":   {Code: 14, Reason: "No matching distribution found for leftpad"},
		"requirements-file": {Code: 11, Reason: "^the test is at fault: .*requirements.txt is not a valid file"},
	} {
		record, err := os.ReadFile(filepath.Join("testdata", name+".json"))
		require.NoError(t, err)
		end := followerOf(t, record, "").Run(t.Context())
		assert.Equal(t, want.Code, end.Code, name)
		assert.Regexp(t, want.Reason, end.Reason)
	}
	crash := `{"status": "FAILED", "message": "Failed to set up runtime environment.\nThe agent died."}`
	assert.Equal(t, 40, followerOf(t, []byte(crash), "").Run(t.Context()).Code)
}

func TestOnlyALostWayToAKubeRayClusterIsTheInfrastructures(t *testing.T) {
	for err, want := range map[error]int{
		&ray.StatusError{Status: 503, Body: ray.NoKubernetes + "refused"}: 16,
		&net.OpError{Op: "dial", Err: os.ErrClosed}:                       16,
		&ray.StatusError{Status: 502, Body: "the head cannot be reached"}: 40,
		context.DeadlineExceeded:                                          40,
	} {
		code, _ := verdict.Of(Access{}.Unanswered(err))
		assert.Equal(t, want, code, err)
		code, _ = verdict.Of(Access{Local: true}.Unanswered(err))
		assert.Equal(t, 40, code, err)
	}
}
