// Package load has the activities that send HTTP: checks, warm-ups and loads.
package load

import (
	"context"
	"path/filepath"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/load/nodeload"
	"github.com/longhaul-tests/longhaul/internal/load/reply"
	"github.com/longhaul-tests/longhaul/internal/load/request"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/machine/proc"
	"github.com/longhaul-tests/longhaul/internal/machine/reexec"
	"github.com/longhaul-tests/longhaul/internal/metrics/outputjson"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/ray/rayjob"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// Register adds the activities to a machine's worker.
func Register(r machine.Registry, h machine.Host) {
	a := activities{h}
	machine.Register(r, protocol.Check, a.check)
	machine.Register(r, protocol.WarmUp, a.warmUp)
	machine.Register(r, protocol.CollectLoad, machine.Patient(a.collect))
	machine.Register(r, protocol.StopLoad, a.stop)
	machine.Register(r, protocol.AwaitLoads, a.awaitMeasuring)
}

type activities struct{ host machine.Host }

// check sends one request. A second call sends it again.
func (a activities) check(ctx context.Context, in protocol.Call[step.Check]) (step.Output, error) {
	c := in.Config
	what := c.Method + " " + string(c.URL)
	request.Locate(&c.Request, in.Env)
	rules, err := reply.NewRules(c.Method, c.Expect, c.Body)
	if err != nil {
		return step.Output{}, verdict.New(result.ExitInvalidInput, err.Error())
	}
	if c.Metrics {
		rules.KeepWhole()
	}
	files := ""
	if c.RequestBodyFile != "" {
		run, err := a.host.Open(in.Env)
		if err != nil {
			return step.Output{}, err
		}
		files = run.Path("files")
	}
	sender, err := request.NewSender(c.Request, files, rules)
	if err != nil {
		return step.Output{}, err
	}
	body, err := sender.Send(ctx)
	if err != nil {
		return step.Output{}, step.Failed("%s failed: %v", what, err)
	} else if !c.Metrics {
		return step.Output{}, nil
	}
	out, err := outputjson.Parse("the reply to "+what, body)
	if err != nil {
		return out, outputjson.Verdict(err)
	}
	return out, nil
}

// warmUp sends the requests from a process of their own. A second call finds
// that, so none is sent twice.
func (a activities) warmUp(ctx context.Context, in protocol.Call[step.WarmUp]) (step.Output, error) {
	run, err := a.host.Open(in.Env)
	if err != nil {
		return step.Output{}, err
	}
	if err := request.CheckSecrets(in.Config.Request); err != nil {
		return step.Output{}, err
	}
	if in.Config.On == "every_node" {
		return step.Output{}, a.warmUpNodes(ctx, run, in.StepID, in.Config)
	}
	request.Locate(&in.Config.Request, in.Env)
	dir, err := run.StepDir(in.StepID)
	if err != nil {
		return step.Output{}, err
	}
	if err := writeWarmUp(dir, in.Config, run.Path("files")); err != nil {
		return step.Output{}, err
	}
	process := run.Processes().Process("warm_up." + in.StepID)
	if err := run.StartHelper(ctx, process, request.WarmUpHelper, dir); err != nil {
		return step.Output{}, err
	}

	var outcome request.Outcome
	err = poll.Until(ctx, 25*time.Millisecond, func() (bool, error) {
		state, err := process.State()
		if err != nil {
			return false, err
		}
		done, err := disk.ReadJSON(filepath.Join(dir, request.WarmUpOutcome), &outcome)
		if done || err != nil || state.Phase == proc.Running {
			return done, err
		}
		if err := machine.Vanished("the warm-up", state); err != nil {
			return false, err
		}
		return false, verdict.Newf(result.ExitLost, "the warm-up %s", state.Exit)
	})
	if err == nil && outcome.Failure != "" {
		err = step.Failed("%s", outcome.Failure)
	}
	return step.Output{}, err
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
	return disk.WriteJSON(filepath.Join(dir, request.WarmUpConfig), config)
}

// warmUpNodes has each node send all the requests. A second call finds the job.
func (a activities) warmUpNodes(ctx context.Context, run machine.Run, stepID string, config step.WarmUp) error {
	job, err := rayjob.Open(run, stepID, stepID+".warm-up")
	if err != nil {
		return err
	}
	err = job.Define("nodes", nil, func(j *rayjob.Job) error {
		sending := &nodeload.Sending{Helper: request.WarmUpHelper, JobFile: request.WarmUpConfig, Job: &config}
		pinned, err := reexec.Pin(a.host.Home.Cache)
		if err == nil {
			err = sending.Place(ctx, j.Access, &config.Request, config.Spread)
		}
		if err != nil {
			return err
		}
		return sending.Equip(j, &config.Request, binaryOf(run, config.Binary), pinned, run.Path("files"))
	})
	if err != nil {
		return err
	}
	return job.Run(ctx)
}
