// Package runner is the process that runs a load's driver. It links no Kubernetes client,
// so that it starts before those packages are initialised.
package runner

import (
	"cmp"
	"context"
	"fmt"
	"os"

	"github.com/longhaul-tests/longhaul/internal/load/driver"
	"github.com/longhaul-tests/longhaul/internal/load/generator"
	"github.com/longhaul-tests/longhaul/internal/load/locust"
	"github.com/longhaul-tests/longhaul/internal/load/sliced"
)

// Drivers has one for each of tool.All.
var Drivers = map[string]driver.Driver{
	"builtin": generator.Driver{},
	"hey":     sliced.Hey,
	"wrk":     sliced.Wrk,
	"locust":  locust.Driver{},
}

// Helper names the process on the worker's machine, which writes the samples into its folder.
// RemoteHelper is the same in a pod or on one of Ray's nodes, and prints them.
const (
	Helper       = "__generate"
	RemoteHelper = "__generate_in_pod"
)

func init() {
	driver.Serve(Helper, run)
	driver.Task(RemoteHelper).Serve(func(ctx context.Context, folder driver.TaskFolder, job driver.Job) error {
		job.Files = cmp.Or(job.Files, folder.Dir) // On a node, they lie beside the job.
		return run(ctx, job, driver.Printer(os.Stdout, driver.At(folder.Dir), job.Start))
	})
}

func run(_ context.Context, job driver.Job, out *driver.SampleWriter) error {
	d, known := Drivers[job.Config.Tool]
	if !known {
		return fmt.Errorf("this longhaul has no tool %q", job.Config.Tool)
	}
	return d.Run(job, out)
}
