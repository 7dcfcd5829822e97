// Command own-kind is longhaul with three more kinds of step and a fault, as a team would build it
// in a module of its own:
//
//	go run . run disk.yaml
package main

import (
	"context"
	"syscall"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/longhaul-tests/longhaul/cli"
	"github.com/longhaul-tests/longhaul/step"
)

func main() {
	cli.Main(
		step.NewActivityKind("disk", disk),
		step.NewKind("disk_watch", diskWatch).With(freeGB),
		probeKind,
		hideFault,
	)
}

// Disk is the config of `disk`. A test file writes `disk: /tmp` or `disk: {path: /tmp}`.
type Disk struct {
	Path string `json:"path" step:"short"`
}

// disk is the simplest kind: one plain function, which runs on the run's machine.
func disk(ctx context.Context, env step.Env, c Disk) (step.Output, error) {
	free, err := readFreeGB(ctx, env, c.Path)
	if err != nil {
		return step.Output{}, err
	}
	return step.Output{Metrics: map[string]any{"free_gb": free}}, nil
}

func readFreeGB(_ context.Context, _ step.Env, path string) (float64, error) {
	var fs syscall.Statfs_t
	if err := syscall.Statfs(path, &fs); err != nil {
		return 0, step.InfraError("the disk of %s cannot be read: %v", path, err)
	}
	return float64(fs.Bavail) * float64(fs.Bsize) / 1e9, nil
}

// DiskWatch is the config of `disk_watch`, which finds the least free space over some time.
type DiskWatch struct {
	Path    string        `json:"path"`
	Samples int           `json:"samples"`
	Every   step.Duration `json:"every"`
}

// Outline checks the config when the test file is read, so a mistake has a line.
func (c *DiskWatch) Outline(o *step.Outline) {
	o.Require(c.Path != "", "", "path is required")
	o.Require(c.Samples >= 1 && c.Samples <= 500, "samples", "must be from 1 to 500")
	o.Require(c.Every.Std() <= time.Hour, "every", "is at most 1h")
	o.Metrics = []string{"least_free_gb", "samples"}
	o.Timeout = time.Duration(c.Samples)*c.Every.Std() + 5*time.Minute
}

var freeGB = step.NewActivity("free_gb", readFreeGB)

// diskWatch is workflow code, so it goes on where it was after a worker's restart.
func diskWatch(ctx workflow.Context, h step.Handle, c DiskWatch) (out step.Output, _ error) {
	var least float64
	for sample := 1; ; sample++ {
		free, err := freeGB.Call(ctx, h, c.Path)
		if err != nil {
			return out, err
		}
		if sample == 1 || free < least {
			least = free
		}
		if out.Metrics = map[string]any{"least_free_gb": least, "samples": sample}; sample == c.Samples {
			return out, nil
		}
		h.Report(ctx, out)
		if err := workflow.Sleep(ctx, c.Every.Std()); err != nil {
			return out, err
		}
	}
}
