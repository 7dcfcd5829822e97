package main

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/longhaul-tests/longhaul/step"
)

var hideFault = step.NewFault[Hide]("hide")

// Hide is the config of the fault `hide`, which takes a file away for a time.
type Hide struct {
	Files string        `json:"files"`
	For   step.Duration `json:"for"`
}

// Targets gives the files that match the pattern.
func (h *Hide) Targets(context.Context, step.Env) ([]string, error) { return filepath.Glob(h.Files) }

// Inject finds the file hidden if it is called twice.
func (*Hide) Inject(_ context.Context, _ step.Env, file string) error {
	_ = os.Rename(file, file+".hidden")
	if _, err := os.Stat(file + ".hidden"); err != nil {
		return step.ErrNoEffect
	}
	return nil
}

// Lasts and Revert make it a fault that lasts.
func (h *Hide) Lasts() step.Duration { return h.For }

// Revert may come before Inject has done anything.
func (*Hide) Revert(_ context.Context, _ step.Env, file string) error {
	if err := os.Rename(file+".hidden", file); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
