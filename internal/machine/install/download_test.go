package install

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const archiveName = "temporal_cli_1.7.0_" + runtime.GOOS + "_" + runtime.GOARCH + ".tar.gz"

func tarball(t *testing.T, program string) []byte {
	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	entries := tar.NewWriter(zipped)
	require.NoError(t, entries.AddFS(fstest.MapFS{
		"LICENSE": {Data: []byte("a licence")},
		program:   {Data: []byte("#!/bin/sh\n" + temporalScript + "\n")},
	}))
	require.NoError(t, entries.Close())
	require.NoError(t, zipped.Close())
	return archive.Bytes()
}

func checksumOf(archive []byte) string {
	return fmt.Sprintf("%x  another.tar.gz\n%x  %s\n", sha256.Sum256(nil), sha256.Sum256(archive), archiveName)
}

// release serves a release of Temporal. A nil archive is left out.
func release(archive []byte, checksums string) http.Handler {
	files := fstest.MapFS{"v1.7.0/checksums.txt": {Data: []byte(checksums)}}
	if archive != nil {
		files["v1.7.0/"+archiveName] = &fstest.MapFile{Data: archive}
	}
	return http.FileServerFS(files)
}

func useMirror(t *testing.T, handler http.Handler) {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	t.Setenv(mirrorSetting, strings.Replace(server.URL, "//", "//user:secret@", 1)+"/")
}

func TestDownload(t *testing.T) {
	m := newMachine(t)
	archive := tarball(t, "temporal")
	useMirror(t, release(archive, checksumOf(archive)))
	program, err := m.Temporal(t.Context())
	require.NoError(t, err)
	assert.Equal(t, Program{filepath.Join(m.temporalDir(), "bin", "temporal"), "cache", TemporalVersion}, program)
	assert.NoFileExists(t, filepath.Join(m.temporalDir(), archiveName))
}

func TestBadDownloads(t *testing.T) {
	good, wrong := tarball(t, "temporal"), tarball(t, "other")
	for cause, handler := range map[string]http.Handler{
		"but checksums.txt says":       release(good, checksumOf(wrong)),
		"checksums.txt does not list":  release(good, "<html>sign in</html>"),
		"answered 404 Not Found":       release(nil, checksumOf(good)),
		"holds no file named temporal": release(wrong, checksumOf(wrong)),
	} {
		t.Run(cause, func(t *testing.T) {
			m := newMachine(t)
			useMirror(t, handler)
			_, err := m.Temporal(t.Context())
			require.ErrorContains(t, err, cause)
			assert.NotContains(t, err.Error(), "secret")
			assert.NoDirExists(t, m.temporalDir())
		})
	}
}

func TestCancelStalledDownload(t *testing.T) {
	m := newMachine(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	mirror := http.NewServeMux()
	mirror.Handle("/", release(nil, checksumOf(nil)))
	mirror.HandleFunc("/v1.7.0/"+archiveName, func(_ http.ResponseWriter, r *http.Request) {
		cancel()
		<-r.Context().Done()
	})
	useMirror(t, mirror)
	_, err := m.Temporal(ctx)
	assert.ErrorIs(t, err, context.Canceled)
	assert.NoDirExists(t, m.temporalDir())
}
