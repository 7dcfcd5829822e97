// Package catalog holds the built-in tests, which are ordinary test files, and
// the Ray programs that they need. It resolves a test by name or from a file.
//
// It serves longhaul's other packages; its signatures use internal types.
package catalog

import (
	"archive/zip"
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/bundle"
	"github.com/longhaul-tests/longhaul/internal/suggest"
	"github.com/longhaul-tests/longhaul/internal/verdict"
	"github.com/longhaul-tests/longhaul/internal/wire"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/spec"
	"github.com/longhaul-tests/longhaul/step"
)

//go:embed tests/*.yaml programs/*.py
var embedded embed.FS

// Names lists the built-in tests.
func Names() []string {
	entries, _ := embedded.ReadDir("tests") // The embed directive guarantees the folder.
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = strings.TrimSuffix(entry.Name(), ".yaml")
	}
	return names
}

// Source gives the file of a built-in test.
func Source(name string) (string, error) {
	text, err := embedded.ReadFile("tests/" + name + ".yaml")
	if err != nil {
		return "", verdict.Newf(result.ExitUsage, "there is no built-in test %s: %s", name, suggest.Hint(name, Names()))
	}
	return string(text), nil
}

// Programs is the folder of the Python programs.
func Programs() fs.FS {
	programs, _ := fs.Sub(embedded, "programs") // It fails only on a malformed name.
	return programs
}

// Resolve gives the plan of a request as a worker gets it.
func Resolve(req wire.Request, kinds *step.Registry) (wire.Plan, error) {
	shipped, err := bundle.Open(req.Files)
	if err != nil {
		return wire.Plan{}, verdict.New(result.ExitInvalidInput, err.Error())
	}
	plan, err := resolve(req, func(written string) (fs.File, error) { return shipped.Open(bundle.Name(written)) }, kinds)
	if req.Cluster != nil {
		plan.TestDigest = digest(req.Source+"\x00"+req.Cluster.Source, shipped)
	} else if req.Source != "" {
		plan.TestDigest = digest(req.Source, shipped)
	}
	return plan, err
}

func resolve(req wire.Request, files wire.Files, kinds *step.Registry) (plan wire.Plan, err error) {
	if req.Source == "" {
		if req.Source, err = Source(req.Test); err != nil {
			return plan, err
		}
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
