// Package spec turns a test file into a plan: it parses the file, applies the
// size and params, and checks every step against a registry of kinds.
//
// It serves longhaul's other packages; its signatures use internal types.
package spec

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/base/suggest"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// Resolve gives the plan of the test file in req.Source. Files holds what the
// test names by path. The error lists every problem, a line each, as
// "file:line: cause".
func Resolve(req protocol.Request, files protocol.Files, kinds *step.Registry) (protocol.Plan, error) {
	r := &resolver{file: req.Test, files: files, kinds: kinds, given: map[string]bool{}, readByManifest: map[string]bool{}}
	if err := r.read(req.Source, func(root *node) error { return r.resolve(root, req) }); err != nil {
		return protocol.Plan{}, err
	}
	return r.plan, nil
}

// read parses a file and resolves it. An error of resolve is about the request, and
// comes before the file's own problems.
func (r *resolver) read(source string, resolve func(root *node) error) error {
	if root := r.parse(source); root != nil {
		if err := resolve(root); err != nil {
			return verdict.New(result.ExitUsage, err.Error())
		}
	}
	if len(r.problems) > 0 {
		return verdict.New(result.ExitInvalidInput, r.report())
	}
	return nil
}

type resolver struct {
	file string
	// reading names the manifest or cluster file that is being read, if any.
	reading string
	files   protocol.Files
	kinds   *step.Registry

	plan   protocol.Plan
	params map[string]*node
	leaves []*leaf
	// grown says that a step so far adds to the cluster.
	grown bool
	// given holds the fields that decode has found a value for, like "load.rate".
	given map[string]bool
	// readByManifest has the words in the manifest's ${{ }}.
	readByManifest map[string]bool
	// filled is how much ${{ }} has added so far.
	filled   extent
	problems []problem
	reported map[problem]bool
}

type problem struct {
	// file is empty for the test file.
	file    string
	line    int
	message string
}

// testFile is the top level of a test file.
type testFile struct {
	// Name names the test in results. Default: the file's name.
	Name string `json:"name"`
	// Description says in a sentence what must hold.
	Description string `json:"description"`
	// Team is the team that owns the test. A suite's `--team` selects by it.
	Team string `json:"team"`
	// Params are the test's settings, each with its default. `--set` changes them, and `${{ name }}`
	// reads them.
	Params map[string]any `json:"params"`
	// UnderTest lists the params that name the version being tested. Runs that differ only in these
	// are compared with each other.
	UnderTest []string `json:"under_test"`
	// Refuse lists params that cannot be set under some condition.
	Refuse []refusal `json:"refuse"`
	// Sizes are named sets of param values, which `--size` chooses from. A size may also set
	// `timeout`.
	Sizes map[string]map[string]any `json:"sizes"`
	// Timeout limits the whole test, which then exits 42. Without it, only each step's own timeout
	// applies.
	Timeout step.Duration `json:"timeout"`
	// Cluster is one of `local`, `attach` and `kuberay`. Leave it out to test a URL without Ray.
	Cluster clusterKinds `json:"cluster"`
	// Monitor watches the inside of the cluster. `false` turns it off.
	Monitor protocol.MonitorFields `json:"monitor"`
	// Steps run in order. The first that fails ends the run.
	Steps []any `json:"steps"`
	// Gates are the expressions that must be true for the run to pass.
	Gates []any `json:"gates"`
	// InfraRetries is how many more attempts follow an infrastructure error, at most 10. The pause
	// before them starts at 2 s and doubles, and each has the whole `timeout`. None follows `longhaul
	// finish`. Default: 0.
	InfraRetries int `json:"infra_retries"`
	// NoRegression compares the run with earlier ones. It may also stand as an item of `gates`.
	NoRegression protocol.NoRegression `json:"no_regression"`
}

var (
	topFields  = fieldNames(reflect.TypeFor[testFile]())
	identifier = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
)

// resolve returns an error only for a wrong size or param in the request.
func (r *resolver) resolve(root *node, req protocol.Request) error {
	if root.kind != mapping {
		r.errorf(root, "a test file is a mapping with the fields %s", strings.Join(topFields, ", "))
		return nil
	}
	r.checkTopFields(root, topFields)
	r.plan = protocol.Plan{Version: protocol.PlanVersion, Size: req.Size, Session: req.Session != nil}
	sizeTimeout, err := r.resolveParams(root, req)
	if err != nil {
		return err
	}

	r.describe(root, &r.plan)
	r.plan.Timeout = r.timeout(cmp.Or(sizeTimeout, root.get("timeout")))
	r.resolveCluster(root.get("cluster"), req)
	r.resolveMonitor(root)
	if err := r.checkRefusals(root.get("refuse"), req); err != nil && len(r.problems) == 0 {
		return err
	}
	r.resolveSteps(root, req.Session)
	r.resolveGates(root.get("gates"))
	if n := root.get("no_regression"); n != nil {
		r.resolveRegression(n)
	}
	r.decode(root.get("infra_retries"), "infra_retries", &r.plan.InfraRetries)
	if r.plan.InfraRetries < 0 || r.plan.InfraRetries > protocol.MostInfraRetries {
		r.errorf(root.get("infra_retries"), "infra_retries must be from 0 to %d", protocol.MostInfraRetries)
	}
	if len(r.problems) == 0 {
		r.checkPlanSize()
	}
	return nil
}

// describe reads the name, the description and the team of a test or a suite.
func (r *resolver) describe(root *node, plan *protocol.Plan) {
	r.decode(root.get("name"), "name", &plan.Test)
	plan.Test = cmp.Or(plan.Test, strings.TrimSuffix(filepath.Base(r.file), filepath.Ext(r.file)))
	r.decode(root.get("description"), "description", &plan.Description)
	r.decode(root.get("team"), "team", &plan.Team)
}

// checkTopFields lets x- fields hold anchors, as in Compose files.
func (r *resolver) checkTopFields(root *node, known []string) {
	r.checkFields(slices.DeleteFunc(slices.Clone(root.keys), func(key *node) bool {
		return strings.HasPrefix(key.text, "x-") || key.text == "$schema"
	}), known)
}

func (r *resolver) checkFields(keys []*node, known []string) {
	for _, key := range keys {
		if !slices.Contains(known, key.text) {
			r.errorf(key, "unknown field %s: %s", key.text, suggest.Hint(key.text, known))
		}
	}
}

// timeout gives zero for one that is absent or forever.
func (r *resolver) timeout(n *node) step.Duration {
	var timeout step.Duration
	r.decode(n, "timeout", &timeout)
	if timeout == step.Forever {
		return 0
	}
	return timeout
}

func (r *resolver) errorf(at *node, format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	if at.from != "" {
		message += " (the value of " + at.from + ")"
	}
	if r.reported == nil {
		r.reported = map[problem]bool{}
	}
	if p := (problem{r.reading, at.line, shorten(message)}); !r.reported[p] {
		r.problems, r.reported[p] = append(r.problems, p), true
	}
}

// section is the fields of a step or a cluster, under the key that names its kind.
type section struct {
	*resolver
	key, fields *node
}

// require reports a problem unless ok, on the line of the field. An empty field is the whole section.
func (s section) require(ok bool, field, format string, args ...any) {
	if !ok {
		name := strings.TrimSuffix(s.key.text+"."+field, ".")
		s.errorf(s.fields.keyOr(field, s.key), "%s: %s", name, fmt.Sprintf(format, args...))
	}
}

// shorten cuts the middle out of a message that quotes a long value.
func shorten(message string) string {
	const half = 1000
	if len(message) <= 2*half {
		return message
	}
	return strings.ToValidUTF8(message[:half]+" … "+message[len(message)-half:], "")
}

func (r *resolver) report() string {
	slices.SortStableFunc(r.problems, func(a, b problem) int { return cmp.Or(strings.Compare(a.file, b.file), a.line-b.line) })
	var lines []string
	for _, p := range r.problems[:min(len(r.problems), maxProblems)] {
		lines = append(lines, fmt.Sprintf("%s:%d: %s", cmp.Or(p.file, r.file), max(p.line, 1), p.message))
	}
	if len(r.problems) > maxProblems {
		lines = append(lines, fmt.Sprintf("%s: and %d more problems", r.file, len(r.problems)-maxProblems))
	}
	return strings.Join(lines, "\n")
}

const (
	// maxSteps keeps the history of a run, which grows with each step, within Temporal's limits.
	maxSteps  = protocol.MaxSteps
	maxGates  = 1000
	maxParams = 1000
	// maxPlan, and maxManifest within it, keep a plan under Temporal's payload limit of 2 MiB.
	maxPlan     = 1536 << 10
	maxManifest = 256 << 10
	// maxProblems are listed, and the rest counted.
	maxProblems = 50
)

func (r *resolver) checkPlanSize() {
	if encoded, _ := json.Marshal(r.plan); len(encoded) > maxPlan { // Each part has been encoded before.
		r.errorf(&node{}, "with everything filled in, the test is more than %d KiB: ship long text as a file", maxPlan>>10)
	}
}

// hint saves the search for a near name once there are far more problems than are listed.
func (r *resolver) hint(wrong string, valid []string) string {
	if len(r.problems) > 10*maxProblems {
		return "check its spelling"
	}
	return suggest.Hint(wrong, valid)
}
