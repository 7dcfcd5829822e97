package load

import (
	"context"
	"path/filepath"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/cluster/kinds"
	"github.com/longhaul-tests/longhaul/internal/load/nodeload"
	"github.com/longhaul-tests/longhaul/internal/load/request"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/machine/reexec"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/ray/rayjob"
	"github.com/longhaul-tests/longhaul/step"
)

// WarmUp sends the requests from a process of their own. A second call finds
// that, so none is sent twice.
func WarmUp(ctx context.Context, host machine.Host, in protocol.Call[step.WarmUp]) error {
	run, err := host.Open(in.Env)
	if err != nil {
		return err
	}
	if err := request.CheckSecrets(in.Config.Request); err != nil {
		return err
	}
	if in.Config.On == "every_node" {
		return warmUpNodes(ctx, host, run, in.StepID, in.Config)
	}
	request.Locate(&in.Config.Request, in.Env)
	dir, err := run.StepDir(in.StepID)
	if err != nil {
		return err
	}
	folder := request.WarmUp.At(dir)
	supervisor := machine.Supervisor{
		Run: run, Name: "warm_up." + in.StepID, What: "the warm-up", Task: folder.Mailbox,
		Prepare: func(context.Context, bool) error { return writeWarmUp(dir, in.Config, run.Path("files")) },
	}
	var outcome request.Outcome
	err = poll.Until(ctx, 25*time.Millisecond, func() (done bool, err error) {
		outcome, done, err = machine.Poll(ctx, supervisor, folder)
		return done, err
	})
	if err == nil && outcome.Failure != "" {
		err = step.Failed("%s", outcome.Failure)
	}
	return err
}

// writeWarmUp fills the folder of the process that sends a warm-up.
func writeWarmUp(dir string, config step.WarmUp, files string) error {
	if config.RequestBodyFile != "" {
		body, err := request.Body(config.Request, files)
		if err != nil {
			return err
		}
		if err := disk.Replace(filepath.Join(dir, request.BodyCopy), body, disk.Private); err != nil {
			return err
		}
		config.RequestBodyFile = request.BodyCopy
	}
	return request.WarmUp.At(dir).WriteInput(config)
}

// warmUpNodes has each node send all the requests. A second call finds the job.
func warmUpNodes(ctx context.Context, host machine.Host, run machine.Run, stepID string, config step.WarmUp) error {
	job, err := rayjob.Open(run, stepID, stepID+".warm-up")
	if err != nil {
		return err
	}
	c, err := kinds.Open(run)
	if err != nil {
		return err
	}
	err = job.Define(c.Dashboard(), "nodes", nil, func(j *rayjob.Job) error {
		sending := &nodeload.Sending{Helper: request.WarmUp.Helper, JobFile: request.WarmUp.InputFile, Job: &config}
		pinned, err := reexec.Pin(host.Home.Cache)
		if err == nil {
			err = sending.Choose(ctx, j.Access, &config.Request, config.Spread)
		}
		if err != nil {
			return err
		}
		return sending.Provision(j, &config.Request, binaryOf(run, config.Binary), pinned, run.Path("files"))
	})
	if err != nil {
		return err
	}
	return job.Run(ctx)
}
