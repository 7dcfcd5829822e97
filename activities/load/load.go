// Package load has the activities that send HTTP: checks, warm-ups and loads.
package load

import (
	"context"

	"github.com/longhaul-tests/longhaul/internal/load"
	"github.com/longhaul-tests/longhaul/internal/load/reply"
	"github.com/longhaul-tests/longhaul/internal/load/request"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/metrics/outputjson"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// Register adds the activities to a machine's worker.
func Register(r machine.Registry, h machine.Host) {
	a := activities{h}
	machine.Register(r, protocol.Check, a.check)
	machine.Register(r, protocol.WarmUp, a.warmUp)
	machine.Register(r, protocol.CollectLoad, machine.RetryStore(a.collect))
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

func (a activities) warmUp(ctx context.Context, in protocol.Call[step.WarmUp]) (step.Output, error) {
	return step.Output{}, load.WarmUp(ctx, a.host, in)
}

func (a activities) collect(ctx context.Context, in protocol.CollectInput) (protocol.Collected, error) {
	return load.Collect(ctx, a.host, in)
}

func (a activities) stop(_ context.Context, in protocol.StopInput) (protocol.None, error) {
	run, err := a.host.Open(in.Env)
	if err != nil {
		return protocol.None{}, err
	}
	return protocol.None{}, load.Stop(run, in.StepID, in.Grace, in.At)
}

func (a activities) awaitMeasuring(ctx context.Context, in protocol.Call[protocol.FaultConfig]) (protocol.None, error) {
	run, err := a.host.Open(in.Env)
	if err != nil {
		return protocol.None{}, err
	}
	return protocol.None{}, load.AwaitMeasuring(ctx, run, in.Config.After)
}
