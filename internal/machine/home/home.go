// Package home locates longhaul's folders on this machine.
package home

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
)

// Home is one installation of longhaul.
type Home struct {
	// Dir holds state: results, the embedded server, the workspaces of open runs.
	Dir string
	// Cache holds programs. It can be deleted while no run is open.
	Cache string
}

// Find reads LONGHAUL_HOME and LONGHAUL_CACHE, which default to the XDG folders.
func Find() (Home, error) {
	dir, err := folder("LONGHAUL_HOME", "XDG_DATA_HOME", ".local/share")
	if err != nil {
		return Home{}, err
	}
	cache, err := folder("LONGHAUL_CACHE", "XDG_CACHE_HOME", ".cache")
	return Home{Dir: dir, Cache: cache}, err
}

func folder(own, xdg, fallback string) (string, error) {
	if dir := os.Getenv(own); dir != "" {
		return filepath.Abs(dir)
	}
	if dir := os.Getenv(xdg); filepath.IsAbs(dir) {
		return filepath.Join(dir, "longhaul"), nil
	}
	user, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("set %s: %w", own, err)
	}
	return filepath.Join(user, fallback, "longhaul"), nil
}

// Results is the default store.
func (h Home) Results() string { return filepath.Join(h.Dir, "results") }

// Private makes a folder in Dir that no other user can enter, and returns its path.
func (h Home) Private(name string) (string, error) {
	dir := filepath.Join(h.Dir, name)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	return dir, os.Chmod(dir, 0o700)
}

// Workspaces makes the folder that holds the workspaces of open runs.
func (h Home) Workspaces() (string, error) { return h.Private("work") }

// Machine names this installation. The name lasts as long as Dir does.
func (h Home) Machine() (string, error) {
	dir, err := h.Workspaces()
	if err != nil {
		return "", err
	}
	host, _ := os.Hostname() // The random part is enough to tell machines apart.
	return disk.WriteOnce(filepath.Join(dir, ".machine"), host+"-"+strings.ToLower(rand.Text()[:8]))
}

var (
	safeName    = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,79}$`)
	unsafeRunes = regexp.MustCompile(`[^A-Za-z0-9_-]+`)
)

// FolderName gives the name of a run's folders. A plain id is its own name. Any
// other gets a hash after a "~", which no plain id has, so two never collide.
func FolderName(runID string) string {
	if safeName.MatchString(runID) {
		return runID
	}
	slug := strings.Trim(unsafeRunes.ReplaceAllString(runID, "-"), "-")
	sum := sha256.Sum256([]byte(runID))
	return slug[:min(len(slug), 60)] + "~" + hex.EncodeToString(sum[:6])
}
