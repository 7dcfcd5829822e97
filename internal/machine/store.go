package machine

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/machine/home"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/step"
)

const (
	// spoolsDir is beside the workspaces, because the last save comes after the cleanup.
	spoolsDir = "spool"
	labelFile = "label.json"
)

// spoolLabel is all that is needed to send what a spool holds.
type spoolLabel struct {
	RunID   string `json:"run_id"`
	Attempt int    `json:"attempt"`
	Results string `json:"results"`
}

func (h Host) spoolDir(env step.Env) string {
	// An id can be used again, with another store or in another namespace of Temporal's.
	sum := sha256.Sum256([]byte(env.Workspace + "\n" + env.Results))
	return filepath.Join(h.Home.Dir, spoolsDir, fmt.Sprintf("%s.%d.%x", home.FolderName(env.RunID), env.Attempt, sum[:6]))
}

// openSpool gives nil if there is none.
func openSpool(dir string) (*store.Spool, spoolLabel, error) {
	var label spoolLabel
	if found, err := disk.ReadJSON(filepath.Join(dir, labelFile), &label); !found {
		return nil, label, verdict.OfMachine(err)
	}
	behind, err := store.Open(label.Results)
	if err != nil {
		return nil, label, err
	}
	return &store.Spool{Store: behind, Dir: dir, Attempt: store.AttemptOf(label.RunID, label.Attempt)}, label, nil
}

// Store gives the store as the activities of an open attempt use it: what they create
// waits on this machine for Flush, so that no step notices an outage. A store that is
// in LONGHAUL_HOME itself is written at once.
func (h Host) Store(env step.Env) (store.Store, error) {
	dir := h.spoolDir(env)
	if !strings.HasPrefix(env.Results, h.Home.Dir+"/") && !disk.Exists(filepath.Join(dir, labelFile)) && disk.Exists(env.Workspace) {
		if err := h.makeSpool(env, dir); err != nil {
			return nil, verdict.OfMachine(err)
		}
	}
	if spool, _, err := openSpool(dir); err != nil {
		return nil, err
	} else if spool != nil {
		return store.Masked(spool), nil
	}
	return store.Open(env.Results)
}

func (h Host) makeSpool(env step.Env, dir string) error {
	label := spoolLabel{RunID: env.RunID, Attempt: env.Attempt, Results: env.Results}
	content, err := store.Encode(label)
	if err == nil {
		_, err = h.Home.Private(spoolsDir)
	}
	if err == nil {
		err = disk.Mkdir(dir)
	}
	if err == nil {
		_, err = disk.WriteOnce(filepath.Join(dir, labelFile), string(content))
	}
	if err == nil && !disk.Exists(env.Workspace) {
		return removeIfSent(dir) // The worker was paused, and Release may have come and gone.
	}
	return err
}

// Flush sends on what waits for the store. Nil means that all of it is there.
func (h Host) Flush(ctx context.Context, env step.Env) error {
	spool, _, err := openSpool(h.spoolDir(env))
	if spool == nil {
		return err
	}
	return spool.Flush(ctx)
}

// Release follows an attempt's last save. What the store still lacks stays, for FlushAbandoned.
func (h Host) Release(env step.Env) error { return removeIfSent(h.spoolDir(env)) }

// removeIfSent needs no label, which a spool lacks if a worker died as it made or removed it.
func removeIfSent(dir string) error {
	if waiting, err := (store.Spool{Dir: dir}).Waiting(); waiting > 0 || err != nil {
		return err
	}
	// After the rename, a late activity cannot add files while they are deleted.
	doomed := dir + ".removing"
	err := os.RemoveAll(doomed)
	if err == nil {
		err = os.Rename(dir, doomed)
	}
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		err = os.RemoveAll(doomed)
	}
	return verdict.OfMachine(err)
}

// FlushAbandoned sends on what attempts that are not open have left waiting, and
// removes their spools. One whose store fails stays, and does not hold up the others.
func (h Host) FlushAbandoned(ctx context.Context, open func(runID string, attempt int) bool) error {
	root := filepath.Join(h.Home.Dir, spoolsDir)
	entries, err := os.ReadDir(root)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	errs := []error{err}
	for _, entry := range entries {
		dir := filepath.Join(root, entry.Name())
		if strings.HasSuffix(dir, ".removing") {
			errs = append(errs, os.RemoveAll(dir))
			continue
		}
		spool, label, err := openSpool(dir)
		if spool != nil && !open(label.RunID, label.Attempt) {
			if err = spool.Flush(ctx); err == nil {
				err = removeIfSent(dir)
			}
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}
