package store

import (
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/store/s3test"
)

var (
	startedS3 *s3test.Server
	startS3   = sync.OnceValue(func() (err error) {
		startedS3, err = s3test.Start()
		return err
	})
)

func TestMain(m *testing.M) {
	m.Run()
	if startedS3 != nil {
		startedS3.Stop()
	}
}

// newBucket gives a location in a new bucket, which the test reaches through the proxy.
func newBucket(t *testing.T) (string, *s3test.Proxy) {
	if testing.Short() {
		t.Skip("this needs SeaweedFS")
	} else if err := startS3(); err != nil && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	require.NoError(t, startS3())
	name, err := startedS3.NewBucket(t.Context())
	require.NoError(t, err)
	proxy := startedS3.NewProxy()
	t.Cleanup(proxy.Close)
	setenv(t, s3test.Env(proxy.URL)...)
	return "s3://" + name + "/team a/nightly+é", proxy
}

func setenv(t *testing.T, entries ...string) {
	for _, entry := range entries {
		name, value, _ := strings.Cut(entry, "=")
		t.Setenv(name, value)
	}
}

func mustOpen(t *testing.T, location string) Store {
	s, err := Open(location)
	require.NoError(t, err)
	return s
}

func textAt(t *testing.T, s Store, key string) string {
	t.Helper()
	content, err := s.Get(t.Context(), key)
	require.NoError(t, err)
	return string(content)
}
