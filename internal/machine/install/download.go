package install

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
)

const (
	temporalReleases = "https://github.com/temporalio/cli/releases/download"
	maxChecksumBytes = 1 << 20
	maxArchiveBytes  = 1 << 30
)

// downloadTemporal installs Temporal's own build, checked against the checksums beside it.
func downloadTemporal(ctx context.Context, j *job) error {
	release := strings.TrimRight(cmp.Or(os.Getenv(mirrorSetting), temporalReleases), "/") + "/v" + TemporalVersion + "/"
	name := fmt.Sprintf("temporal_cli_%s_%s_%s.tar.gz", TemporalVersion, runtime.GOOS, runtime.GOARCH)

	var checksums bytes.Buffer
	if err := j.download(ctx, release+"checksums.txt", &checksums, maxChecksumBytes); err != nil {
		return err
	}
	want, found := findChecksum(&checksums, name)
	if !found {
		return fmt.Errorf("checksums.txt does not list %s", name)
	}

	if err := os.MkdirAll(j.bin(""), 0o755); err != nil {
		return err
	}
	archive, err := os.Create(filepath.Join(j.dir, name))
	if err != nil {
		return err
	}
	defer func() {
		_ = archive.Close()
		_ = os.Remove(archive.Name())
	}()
	hash := sha256.New()
	if err := j.download(ctx, release+name, io.MultiWriter(archive, hash), maxArchiveBytes); err != nil {
		return err
	}
	if got := hex.EncodeToString(hash.Sum(nil)); !strings.EqualFold(got, want) {
		return fmt.Errorf("%s has the SHA-256 checksum %s, but checksums.txt says %s", name, got, want)
	}
	if _, err := archive.Seek(0, io.SeekStart); err != nil {
		return err
	}
	if err := extractProgram(archive, j.bin("temporal")); err != nil {
		return fmt.Errorf("unpacking %s: %w", name, err)
	}
	return nil
}

func (j *job) download(ctx context.Context, url string, to io.Writer, limit int64) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return fmt.Errorf("%s is not a URL", mirrorSetting) // err would show a password in it.
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered %s", request.URL.Redacted(), response.Status)
	}
	meter := &downloadMeter{progress: j.progress, name: path.Base(url), size: response.ContentLength}
	size, err := io.Copy(io.MultiWriter(to, meter), io.LimitReader(response.Body, limit+1))
	switch {
	case err != nil:
		return fmt.Errorf("downloading %s: %w", request.URL.Redacted(), err)
	case size > limit:
		return fmt.Errorf("%s is larger than %d MiB", request.URL.Redacted(), limit>>20)
	}
	return nil
}

// downloadMeter reports how much has been written to it.
type downloadMeter struct {
	progress   *progress
	name       string
	done, size int64
}

func (m *downloadMeter) Write(data []byte) (int, error) {
	m.done += int64(len(data))
	if m.size > 0 {
		m.progress.update(fmt.Sprintf("downloading %s: %d%%", m.name, 100*m.done/m.size))
	} else {
		m.progress.update(fmt.Sprintf("downloading %s: %d MiB", m.name, m.done>>20))
	}
	return len(data), nil
}

// findChecksum reads the format of sha256sum.
func findChecksum(checksums io.Reader, name string) (string, bool) {
	for scanner := bufio.NewScanner(checksums); scanner.Scan(); {
		if fields := strings.Fields(scanner.Text()); len(fields) == 2 && strings.TrimPrefix(fields[1], "*") == name {
			return fields[0], true
		}
	}
	return "", false
}

// extractProgram writes the file with target's name to target. No path in the archive is used.
func extractProgram(archive io.Reader, target string) error {
	unzipped, err := gzip.NewReader(archive)
	if err != nil {
		return err
	}
	for entries := tar.NewReader(unzipped); ; {
		entry, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return fmt.Errorf("it holds no file named %s", filepath.Base(target))
		}
		if err != nil {
			return err
		}
		if entry.Typeflag == tar.TypeReg && path.Base(entry.Name) == filepath.Base(target) {
			return writeProgram(target, entries)
		}
	}
}

func writeProgram(target string, content io.Reader) error {
	// A child forked meanwhile would keep the file busy.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	file, err := os.OpenFile(target, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o755)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return cmp.Or(err, file.Sync(), file.Close())
}
