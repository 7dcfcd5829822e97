package machine

import (
	"context"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/secret"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/result"
)

// FindArtifacts gives the paths, by name, of the files that match a pattern or lie in a folder that does,
// and were written since a time. A file outside dir is named from the match on.
func FindArtifacts(dir string, patterns []string, since time.Time) map[string]string {
	found := map[string]string{}
	for _, pattern := range patterns {
		root, inner := dir, filepath.Clean(pattern)
		if filepath.IsAbs(pattern) {
			root, inner = "/", inner[1:]
		}
		matches, _ := fs.Glob(os.DirFS(root), inner) // A test with a malformed one is invalid.
		for _, match := range matches {
			match, base := filepath.Join(root, match), root
			if filepath.IsAbs(pattern) {
				base = filepath.Dir(match)
			}
			_ = filepath.Walk(match, func(path string, info fs.FileInfo, err error) error {
				if name, _ := filepath.Rel(base, path); err == nil && info.Mode().IsRegular() && !info.ModTime().Before(since) {
					found[name] = path
				}
				return nil // What cannot be read is not kept.
			})
		}
	}
	return found
}

// KeepArtifacts stores files under their names, as far as they fit, and names the others. A second call stores nothing new.
func (r Run) KeepArtifacts(ctx context.Context, stepID string, paths map[string]string) (kept []result.Artifact, left []string, _ error) {
	room := int64(protocol.MaxArtifactBytes)
	for _, name := range slices.Sorted(maps.Keys(paths)) {
		var content []byte
		info, err := os.Stat(paths[name])
		if err == nil && info.Size() <= room && len(kept) < protocol.MaxArtifacts {
			content, err = os.ReadFile(paths[name])
		}
		if content == nil || err != nil {
			left = append(left, name)
			continue
		}
		content = []byte(secret.Mask(string(content))) // A binary file that has a secret is spoilt, which is the lesser harm.
		if err := store.Put(ctx, r.Store, r.Keys.Artifact(stepID, name), content); err != nil {
			return nil, nil, err
		}
		room, kept = room-info.Size(), append(kept, result.Artifact{Name: name, Bytes: int64(len(content))})
	}
	return kept, left, nil
}
