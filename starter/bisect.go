package starter

import (
	"maps"
	"slices"
	"testing/fstest"

	"github.com/longhaul-tests/longhaul/catalog"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/spec/bundle"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// Bisect says among which values of a param to look for the first bad one. A number
// that is zero takes the default of `longhaul bisect`, except for Retries.
type Bisect struct {
	Param string
	// Values are read as `--set` reads them. The first is good, and the last bad.
	Values []string
	// Metric is a perf metric to follow instead of the verdict. Its ends must differ by
	// more than the share MinEffect, or with nil by 5%.
	Metric    string
	MinEffect *float64
	// AnyFailure makes a value bad also if it fails elsewhere than the last value does.
	AnyFailure bool
	// Fresh leaves the stored runs unused. TrustTags reuses them also where a tag or a
	// branch may have moved since.
	Fresh, TrustTags bool
	// Confirm is how many runs must agree on each side of the answer, MaxRepeats bounds
	// the runs of a value, and MaxRuns all runs. Retries follow an infrastructure error.
	Confirm, MaxRepeats, MaxRuns, Retries int
}

// PrepareBisect is Prepare for a bisect, whose record has the kind "bisect". It checks
// the test with every value.
func PrepareBisect(test Test, b Bisect, kinds ...step.Kind) (*Prepared, error) {
	request := protocol.BisectRequest{Param: b.Param, Values: b.Values, Retries: b.Retries, Fresh: b.Fresh, TrustTags: b.TrustTags, Rules: protocol.Rules{
		Metric: b.Metric, MinEffect: (*protocol.Share)(b.MinEffect), AnyFailure: b.AnyFailure, Confirm: b.Confirm, MaxRepeats: b.MaxRepeats, MaxRuns: b.MaxRuns,
	}}
	if err := request.Check(); err != nil {
		return nil, verdict.New(result.ExitUsage, err.Error())
	} else if _, set := test.Params[b.Param]; set {
		return nil, verdict.Newf(result.ExitUsage, "%s is the param to bisect, and cannot also be set", b.Param)
	}
	p, err := Prepare(test.with(b.Param, b.Values[0]), kinds...)
	if err != nil {
		return nil, err
	} else if p.plan.Kind != "" {
		return nil, verdict.Newf(result.ExitUsage, "%s is a %s, which cannot be bisected: choose one of its tests", test.Name, p.plan.Kind)
	}
	p.request.Bisect = &request

	// A value may name files of its own, which are then shipped with every run.
	shipped := protocol.Plan{Files: p.plan.Files, Filters: map[string]step.Filter{}}
	for i, value := range b.Values {
		plan, err := catalog.Resolve(p.request.OfValue(i), p.kinds)
		if err != nil {
			own, err := Prepare(test.with(b.Param, value), kinds...)
			if code, reason := verdict.Of(err); err != nil {
				return nil, verdict.Newf(code, "%s (with %s=%s)", reason, b.Param, value)
			}
			plan = own.plan
		}
		if slices.ContainsFunc(protocol.Leaves(plan.Steps), func(s protocol.Step) bool { return s.OpenEnded }) {
			return nil, verdict.Newf(result.ExitUsage, "%s has a step that runs forever, so a bisect would never get past its first run", test.Name)
		}
		maps.Copy(shipped.Filters, plan.Filters)
		for _, path := range plan.Files {
			if !slices.Contains(shipped.Files, path) {
				shipped.Files = append(slices.Clip(shipped.Files), path)
			}
		}
	}
	if len(shipped.Files) > len(p.plan.Files) {
		packed, err := bundle.Pack(p.request.Origin.Dir, shipped, test.Results, fstest.MapFS{})
		if err != nil {
			return nil, verdict.Newf(result.ExitInvalidInput, "%s: %v", test.Name, err)
		}
		p.request.Shipment = packed.Shipment
	}
	first, err := catalog.Resolve(p.request.OfValue(0), p.kinds)
	if err != nil {
		return nil, err
	}
	p.plan = protocol.BisectPlan(first, request)
	return p, nil
}

func (t Test) with(param, value string) Test {
	params := map[string]string{param: value}
	maps.Copy(params, t.Params)
	t.Params = params
	return t
}
