package catalog

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/spec"
	"github.com/longhaul-tests/longhaul/internal/spec/bundle"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

const (
	// maxSuiteRequest leaves room, in Temporal's 2 MiB, for what travels beside the request.
	maxSuiteRequest = 1792 << 10
	// maxSuiteStarts bounds what the starts of the runs add to the suite's history.
	maxSuiteStarts = 10 << 20
)

// ResolveSuite gives the runs of a suite as a worker gets it.
func ResolveSuite(req protocol.Request, kinds *step.Registry) (_ protocol.SuitePlan, err error) {
	req.Suite = cmp.Or(req.Suite, &protocol.SuiteRequest{})
	req.Test = cmp.Or(req.Test, req.Suite.Name)
	if err := checkInput(req, protocol.SuiteWorkflow); err != nil {
		return protocol.SuitePlan{}, err
	}
	if plan := req.Suite.Plan; plan != nil {
		return *plan, checkPlan(*plan, kinds)
	}
	req.Test = cmp.Or(req.Test, "suite")
	if req.Source, err = sourceOf(req); err != nil {
		return protocol.SuitePlan{}, err
	}
	if !spec.IsSuite(req.Source) {
		return protocol.SuitePlan{}, verdict.Newf(result.ExitUsage, "%s is not a suite: a test is run by the workflow %s", req.Test, protocol.TestWorkflow)
	}
	return resolveSuite(req, suiteTests{suite: req, kinds: kinds})
}

// checkPlan finds a run that this worker cannot do, as for a kind of step that it
// lacks, before the hours of those ahead of it are spent.
func checkPlan(plan protocol.SuitePlan, kinds *step.Registry) error {
	if len(plan.Members) == 0 || len(plan.Members) > spec.MaxMembers || plan.MaxParallel < 1 || plan.Plan.Kind != result.KindSuite {
		return verdict.New(result.ExitUsage, "the input's suite.plan is not one that longhaul made")
	}
	for _, member := range plan.Members {
		if member.Unrunnable != "" {
			continue
		}
		if _, err := Resolve(plan.RequestOf(member), kinds); err != nil {
			return err
		}
	}
	return nil
}

// loadSuite puts the plan into the request, since only this machine has the tests' files.
func loadSuite(req protocol.Request, dir string, kinds *step.Registry) (protocol.Request, protocol.Plan, error) {
	req.Suite = new(*cmp.Or(req.Suite, &protocol.SuiteRequest{})) // The caller's stays as it is.
	plan, err := resolveSuite(req, suiteTests{suite: req, dir: dir, kinds: kinds, packs: map[string]bundle.Packed{}})
	if err != nil {
		return req, protocol.Plan{}, err
	}
	if req.Suite.Plan = &plan; spec.IsCollection(req.Source) {
		req.Source = ""
	}
	if fits(req) {
		return req, plan.Plan, nil
	}
	for i, cargo := range plan.Cargo { // Even small folders then go through the store.
		if len(cargo.Files) > 0 {
			blob, _ := bundle.NewBlob(bytes.NewReader(cargo.Files), int64(len(cargo.Files))) // Memory can be read.
			plan.Cargo[i].Shipment = protocol.Shipment{Blob: blob}
		}
	}
	if !fits(req) {
		err = verdict.Newf(result.ExitInvalidInput, "%s:1: its test files and params are more than %d KiB, or %d if counted for each run: split the suite, or choose fewer of its tests",
			req.Test, maxSuiteRequest>>10, maxSuiteStarts>>10)
	}
	return req, plan.Plan, err
}

func fits(suite protocol.Request) bool {
	starts := 0
	for _, member := range suite.Suite.Plan.Members {
		starts += sizeOf(suite.Suite.Plan.RequestOf(member))
	}
	return sizeOf(suite) <= maxSuiteRequest && starts <= maxSuiteStarts
}

func sizeOf(req protocol.Request) int {
	encoded, _ := json.Marshal(req) // Its params are JSON already.
	return len(encoded)
}

func resolveSuite(req protocol.Request, tests suiteTests) (protocol.SuitePlan, error) {
	var plan protocol.SuitePlan
	var err error
	if spec.IsCollection(req.Source) {
		plan, err = spec.ResolveCollection(req, tests)
	} else {
		plan, err = spec.ResolveSuite(req, tests)
	}
	// The digest leaves out paths, which differ between two checkouts of one commit.
	sum := sha256.New()
	for _, m := range plan.Members {
		_ = json.NewEncoder(sum).Encode([]any{m.Name, m.Test, m.TestDigest, m.Unstable, m.Request.Size, m.Request.Params}) // A hash takes it all.
	}
	plan.Plan.TestDigest = fmt.Sprintf("sha256:%x", sum.Sum(nil))
	return plan, err
}

// suiteTests implements spec.Tests.
type suiteTests struct {
	suite protocol.Request
	// dir is the folder of the suite's file. It is empty on a worker, which must not
	// read its own files for whoever starts a workflow.
	dir   string
	kinds *step.Registry
	packs map[string]bundle.Packed
}

// Dir, Read and Load implement spec.CollectionFiles.
func (t suiteTests) Dir() string                    { return t.dir }
func (suiteTests) Read(path string) (string, error) { return readSource(path) }

func (t suiteTests) Load(req protocol.Request) (protocol.Request, protocol.Plan, error) {
	req.Results, req.RayImage = t.suite.Results, t.suite.RayImage
	return loadTest(req, t.dir, t.kinds, t.packs)
}

func (t suiteTests) locate(written string) string {
	located := bundle.Locate(t.dir, written)
	if isBuiltIn(located) {
		return "." + string(filepath.Separator) + located
	}
	return located
}

func (t suiteTests) Source(test string) (string, error) {
	if isBuiltIn(test) || t.dir == "" {
		return Source(test)
	}
	return readNamed(test, t.locate(test), Names())
}

func (t suiteTests) Resolve(req protocol.Request) (_ protocol.Request, plan protocol.Plan, err error) {
	if t.dir == "" {
		if req.Cluster != nil && t.suite.Cluster == nil {
			return req, plan, verdict.Newf(result.ExitUsage, "%s is a file, which only the longhaul command can send", req.Cluster.Name)
		}
		req.Cluster, req.RayImage = t.suite.Cluster, t.suite.RayImage
		plan, err = Resolve(req, t.kinds)
		return req, plan, err
	}
	if !slices.Contains(Names(), req.Test) {
		req.Test = t.locate(req.Test)
	}
	if req.Cluster != nil {
		req.Cluster.Name = t.locate(req.Cluster.Name)
	}
	req.Cluster, req.Results = cmp.Or(t.suite.Cluster, req.Cluster), t.suite.Results
	return Load(req, t.kinds)
}
