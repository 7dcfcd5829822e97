package starter

import (
	"cmp"
	"encoding/json"
	"fmt"
	"time"

	"github.com/longhaul-tests/longhaul/catalog"
	"github.com/longhaul-tests/longhaul/internal/analysis/webhook"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
	"github.com/longhaul-tests/longhaul/workflows"
)

// Test says what to run.
type Test struct {
	// Name is that of a built-in test or suite, or the path of a test file or suite file.
	Name string
	Size string
	// Params are read as `--set` reads them.
	Params map[string]string
	Labels map[string]string
	// ClusterFile or RayAddress replaces the test's cluster: by the one in a file, or by
	// the Ray whose dashboard has that URL. AllowScaling lets the run grow the latter.
	ClusterFile, RayAddress string
	AllowScaling            bool
	// Results is a folder on the worker's machine. It defaults to the worker's own.
	Results string
	// Keep is how long the cluster of a run that did not pass is left.
	Keep time.Duration
	// Webhook names the worker's variable that has the URL to which the verdict is sent, and
	// WebhookFormat is "slack" or "json".
	Webhook, WebhookFormat string
	// Only and Teams choose among the tests of a suite, and MaxParallel replaces its limit.
	Only, Teams []string
	MaxParallel int
	// Groups and Frequency choose among Ray's release tests too. Unstable adds those that are marked so,
	// and with Runnable those that need a GPU, a cloud or an image do not block.
	Groups             []string
	Frequency          string
	Unstable, Runnable bool
}

// Prepared is a test that was found valid, with its files packed.
type Prepared struct {
	request protocol.Request
	plan    protocol.Plan
	kinds   *step.Registry
}

// Prepare reads and checks a test. It needs no server. Kinds are the kinds of
// step that the workers have beside the built-in ones.
func Prepare(test Test, kinds ...step.Kind) (*Prepared, error) {
	registry, err := workflows.Kinds(kinds...)
	if err != nil {
		return nil, err
	}
	request := protocol.Request{Test: test.Name, Size: test.Size, Labels: test.Labels, Results: test.Results, Keep: step.Duration(test.Keep), Params: map[string]json.RawMessage{}}
	if test.Webhook != "" {
		request.Webhook = protocol.NewWebhook(test.Webhook, test.WebhookFormat)
		if err := webhook.Check(*request.Webhook); err != nil {
			return nil, verdict.New(result.ExitUsage, err.Error())
		}
	}
	suite := protocol.SuiteRequest{
		Only: test.Only, Teams: test.Teams, MaxParallel: test.MaxParallel,
		Groups: test.Groups, Frequency: test.Frequency, Unstable: test.Unstable, Runnable: test.Runnable,
	}
	if len(test.Only)+len(test.Teams)+len(test.Groups) > 0 || test.MaxParallel != 0 || test.Frequency != "" || test.Unstable || test.Runnable {
		request.Suite = &suite
	}
	for name, value := range test.Params {
		request.Params[name], _ = json.Marshal(value) // It is only text.
	}
	switch {
	case test.ClusterFile != "" && test.RayAddress != "":
		return nil, verdict.New(result.ExitUsage, "give a cluster file or a Ray address, not both")
	case test.AllowScaling && test.RayAddress == "":
		return nil, verdict.New(result.ExitUsage, "--allow-scaling needs --ray-address. In a test file, set attach.allow_scaling")
	case test.ClusterFile != "":
		request.Cluster = &protocol.ClusterFile{Name: test.ClusterFile}
	case test.RayAddress != "":
		source, _ := json.Marshal(map[string]any{"attach": map[string]any{"address": test.RayAddress, "allow_scaling": test.AllowScaling}}) // It is only text.
		request.Cluster = &protocol.ClusterFile{Name: "--ray-address", Source: string(source)}
	}
	p := &Prepared{kinds: registry}
	if p.request, p.plan, err = catalog.Load(request, registry); err != nil {
		return nil, err
	}
	return p, nil
}

// Name is the test's own name.
func (p *Prepared) Name() string { return p.plan.Test }

// LeftOut names the files and folders within a working_dir that are not shipped.
func (p *Prepared) LeftOut() []string { return p.plan.LeftOut }

// ComparedTests names the tests, itself or those of a suite, that have a no_regression gate.
func (p *Prepared) ComparedTests() (names []string, err error) {
	if p.plan.NoRegression != nil {
		names = append(names, p.plan.Test)
	}
	if p.plan.Kind != result.KindSuite {
		return names, nil
	}
	suite := p.request.Suite.Plan
	for _, m := range suite.Members {
		if m.Unrunnable != "" {
			continue
		}
		plan, err := catalog.Resolve(suite.RequestOf(m), p.kinds)
		if err != nil {
			return nil, err
		} else if plan.NoRegression != nil {
			names = append(names, plan.Test)
		}
	}
	return names, nil
}

// Plan gives the resolved plan, as `longhaul validate --json` prints it.
func (p *Prepared) Plan() (json.RawMessage, error) {
	if p.plan.Kind != result.KindSuite {
		return json.Marshal(p.plan)
	}
	suite := p.request.Suite.Plan
	var runs []map[string]any
	for _, m := range suite.Members {
		run := map[string]any{"name": m.Name, "test": m.Test, "team": m.Team, "size": m.Request.Size, "stable": !m.Unstable, "params": m.Request.Params}
		if m.Unrunnable != "" {
			run["cannot_run"] = m.Unrunnable
		}
		// One of Ray's release tests has no file that its user could read.
		if p.request.Source == "" && len(p.request.Suite.Only) > 0 {
			run["source"] = suite.RequestOf(m).Source
		}
		runs = append(runs, run)
	}
	return json.Marshal(struct {
		protocol.Plan
		Steps       []protocol.Step  `json:"steps,omitempty"`
		MaxParallel int              `json:"max_parallel"`
		Runs        []map[string]any `json:"runs"`
	}{Plan: p.plan, MaxParallel: suite.MaxParallel, Runs: runs})
}

// Matches says how a run differs from this test, or gives nil if it is a run of
// the same test, size and params.
func (p *Prepared) Matches(run result.Record) error {
	var how string
	switch {
	case run.Test != p.plan.Test:
		how = "with the test " + run.Test
	case run.Kind != p.plan.Kind:
		how = "as a " + string(cmp.Or(run.Kind, "test"))
	case run.TestDigest != p.plan.TestDigest && run.Kind == result.KindSuite:
		how = "with other tests, sizes or params, or another version of their files"
	case run.TestDigest != p.plan.TestDigest:
		how = "with another version of the test file or of the files that it names, or on another cluster"
	case run.Size != p.plan.Size:
		how = fmt.Sprintf("at the size %q", run.Size)
	default:
		how = p.plan.DiffersInParams(run)
	}
	if how == "" {
		return nil
	}
	return verdict.Newf(result.ExitUsage, "the run %s already exists, but it was started %s: choose another id", run.ID, how)
}
