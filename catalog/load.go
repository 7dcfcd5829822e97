package catalog

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing/fstest"

	"github.com/longhaul-tests/longhaul/internal/base/suggest"
	"github.com/longhaul-tests/longhaul/internal/base/text"
	"github.com/longhaul-tests/longhaul/internal/kube/kustomize"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/spec"
	"github.com/longhaul-tests/longhaul/internal/spec/bundle"
	"github.com/longhaul-tests/longhaul/internal/spec/inline"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

const (
	// maxSource leaves room in a request for the shipped files.
	maxSource = 256 << 10
	// maxCollection is for Ray's release tests, whose file stays with the starter.
	maxCollection = 4 << 20
)

// Load resolves req.Test, the name of a built-in test or suite or a file's path, on
// the starter's machine. It returns the request with all that a worker needs to
// reach the same plan. The plan of a suite has that Kind.
func Load(req protocol.Request, kinds *step.Registry) (_ protocol.Request, _ protocol.Plan, err error) {
	dir := "."
	req.RayImage = strings.TrimSpace(os.Getenv("RAY_IMAGE"))
	if !isBuiltIn(req.Test) {
		if req.Source, err = readNamed(req.Test, req.Test, append(Names(), SuiteNames()...)); err != nil {
			return req, protocol.Plan{}, err
		}
		dir = filepath.Dir(req.Test)
	}
	if source, _ := sourceOf(req); spec.IsSuite(source) || spec.IsCollection(source) {
		req.Source = source
		return loadSuite(req, dir, kinds)
	} else if req.Suite != nil && spec.IsYAML(source) {
		return req, protocol.Plan{}, verdict.Newf(result.ExitUsage, "--only, --team and --max-parallel apply to a suite, and %s is a test", req.Test)
	}
	return loadTest(req, dir, kinds, map[string]bundle.Packed{})
}

// loadTest takes a request that has its Source. Packs keeps what it has packed, for the other tests of a suite.
func loadTest(req protocol.Request, dir string, kinds *step.Registry, packs map[string]bundle.Packed) (protocol.Request, protocol.Plan, error) {
	if file := req.Cluster; file != nil && file.Source == "" {
		source, err := readSource(file.Name)
		if err != nil {
			return req, protocol.Plan{}, verdict.New(result.ExitInvalidInput, err.Error())
		}
		req.Cluster = &protocol.ClusterFile{Name: file.Name, Source: source, Dir: relativeTo(dir, filepath.Dir(file.Name))}
	}
	// A kustomize folder draws on the folders around it, so what is shipped is its product.
	built := fstest.MapFS{}
	plan, err := resolve(req, func(written string) (fs.File, error) {
		if path.Base(written) != spec.KustomizeOutput {
			return os.Open(bundle.Locate(dir, written))
		}
		manifest, err := kustomize.Build(bundle.Locate(dir, path.Dir(written)))
		if err != nil {
			return nil, err
		}
		built[bundle.Name(written)] = &fstest.MapFile{Data: manifest}
		return built.Open(bundle.Name(written))
	}, kinds)
	if err != nil {
		return req, plan, err
	}
	if cluster := plan.KubeRay(); cluster != nil && cluster.ManifestOrigin != "" {
		content, err := os.ReadFile(bundle.Locate(dir, cluster.ManifestOrigin))
		if err == nil {
			content, _, err = inline.Split(content)
		}
		if err != nil {
			return req, plan, verdict.New(result.ExitInvalidInput, err.Error())
		}
		built[string(cluster.Manifest)] = &fstest.MapFile{Data: content}
	}
	key := fmt.Sprintf("%q %q %q", dir, plan.Files, plan.Filters)
	packed, known := packs[key]
	if !known && len(plan.Files) > 0 {
		if packed, err = bundle.Pack(dir, plan, req.Results, built); err != nil {
			return req, plan, verdict.Newf(result.ExitInvalidInput, "%s: %v", req.Test, err)
		}
	}
	packs[key], req.Shipment = packed, packed.Shipment
	// Without an origin, commands run in a scratch folder, as on a remote worker.
	req.Origin.Host, _ = os.Hostname()
	req.Origin.Dir, _ = filepath.Abs(dir)
	// What a worker makes of the request is the plan, so that the two cannot differ.
	plan, err = Resolve(req, kinds)
	plan.LeftOut = packed.LeftOut
	return req, plan, err
}

// relativeTo gives a path that is the same in every checkout.
func relativeTo(dir, target string) string {
	from, _ := filepath.Abs(dir)
	target, _ = filepath.Abs(target)
	relative, _ := filepath.Rel(from, target) // Two absolute paths always have one.
	return relative
}

// readNamed reads the file at path, for which the user wrote something that may have been meant as a built-in name.
func readNamed(written, path string, builtIn []string) (string, error) {
	source, err := readSource(path)
	if errors.Is(err, fs.ErrNotExist) && !strings.ContainsAny(written, "./") {
		return "", verdict.Newf(result.ExitUsage, "%s is neither a file nor a built-in test: %s", written, suggest.Hint(written, builtIn))
	} else if err != nil {
		return "", verdict.New(result.ExitInvalidInput, err.Error())
	}
	return source, nil
}

func readSource(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = f.Close() }()
	source, err := io.ReadAll(io.LimitReader(text.NewReader(f), maxCollection+1))
	switch {
	case err != nil:
		return "", err
	case len(source) == 0:
		return "", fmt.Errorf("%s:1: the file is empty", path)
	case len(source) > maxCollection || len(source) > maxSource && !spec.IsCollection(string(source)):
		return "", fmt.Errorf("%s:1: a test file is at most %d KiB", path, maxSource>>10)
	}
	return string(source), nil
}
