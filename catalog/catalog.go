// Package catalog holds the built-in tests and suites, which are ordinary files.
// It resolves either by name or from a file.
//
// It serves longhaul's other packages; its signatures use internal types.
package catalog

import (
	"archive/zip"
	"cmp"
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/base/suggest"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/spec"
	"github.com/longhaul-tests/longhaul/internal/spec/bundle"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

//go:embed tests/*.yaml suites/*.yaml
var embedded embed.FS

// Names lists the built-in tests.
func Names() []string { return namesIn("tests") }

// SuiteNames lists the built-in suites.
func SuiteNames() []string { return namesIn("suites") }

func isBuiltIn(name string) bool { return slices.Contains(append(Names(), SuiteNames()...), name) }

func namesIn(folder string) []string {
	entries, _ := embedded.ReadDir(folder) // The embed directive guarantees the folder.
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = strings.TrimSuffix(entry.Name(), ".yaml")
	}
	return names
}

// Source gives the file of a built-in test or suite.
func Source(name string) (string, error) {
	for _, folder := range []string{"tests/", "suites/"} {
		if text, err := embedded.ReadFile(folder + name + ".yaml"); err == nil {
			return string(text), nil
		}
	}
	return "", verdict.Newf(result.ExitUsage, "there is no built-in test %s: %s", name, suggest.Hint(name, append(Names(), SuiteNames()...)))
}

func sourceOf(req protocol.Request) (string, error) {
	if req.Source != "" {
		return req.Source, nil
	}
	return Source(req.Test)
}

// checkInput refuses a request that was typed by hand, and wrongly.
func checkInput(req protocol.Request, workflow string) error {
	example := `{"test": "serve-soak", "size": "smoke"}`
	if workflow == protocol.SuiteWorkflow {
		example = `{"suite": "release", "size": "smoke"}`
	}
	problem := req.Invalid
	switch {
	case problem != "":
	case req.Suite != nil && workflow != protocol.SuiteWorkflow:
		problem = "a suite is run by the workflow " + protocol.SuiteWorkflow
	case req.Test == "" && req.Source == "":
		problem = "it names nothing to run"
	default:
		return nil
	}
	return verdict.Newf(result.ExitUsage, "the input of %s is wrong (%s). A good one is %s", workflow, problem, example)
}

// Resolve gives the plan of a request as a worker gets it.
func Resolve(req protocol.Request, kinds *step.Registry) (protocol.Plan, error) {
	if err := checkInput(req, protocol.TestWorkflow); err != nil {
		return protocol.Plan{}, err
	}
	if source, _ := sourceOf(req); spec.IsSuite(source) {
		return protocol.Plan{}, verdict.Newf(result.ExitUsage, "%s is a suite, which the workflow %s runs", req.Test, protocol.SuiteWorkflow)
	}
	req.Test = cmp.Or(req.Test, "test")
	shipped, err := bundle.Open(req.Shipment)
	if err != nil {
		return protocol.Plan{}, verdict.New(result.ExitInvalidInput, err.Error())
	}
	plan, err := resolve(req, func(written string) (fs.File, error) { return shipped.Open(bundle.Name(written)) }, kinds)
	if req.Cluster != nil {
		plan.TestDigest = digest(req.Source+"\x00"+req.Cluster.Source, shipped)
	} else if req.Source != "" {
		plan.TestDigest = digest(req.Source, shipped)
	}
	return plan, err
}

func resolve(req protocol.Request, files protocol.Files, kinds *step.Registry) (plan protocol.Plan, err error) {
	if req.Source, err = sourceOf(req); err != nil {
		return plan, err
	}
	return spec.Resolve(req, files, kinds)
}

// digest leaves out modes and times, which differ between two checkouts of one commit.
func digest(source string, shipped *zip.Reader) string {
	text := []byte(source)
	for _, f := range shipped.File {
		text = fmt.Appendf(text, "\x00%s\x00%d %d", f.Name, f.UncompressedSize64, f.CRC32)
	}
	return fmt.Sprintf("sha256:%x", sha256.Sum256(text))
}
