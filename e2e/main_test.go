// Package e2e tests the longhaul binary from the outside, with real Temporal, Ray,
// Kubernetes, hey and Locust.
//
// The programs come from where longhaul itself finds or installs them. If one
// cannot be had, its tests are skipped, or with CI set they fail.
//
// A plain `go test` runs a few quick tests, -all runs the others, and -run any that it names.
package e2e

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/semaphore"

	_ "github.com/longhaul-tests/longhaul/cli" // A change to any of the product must void a cached pass.
	"github.com/longhaul-tests/longhaul/internal/machine/home"
	"github.com/longhaul-tests/longhaul/internal/machine/install"
)

var (
	binary string
	// cache takes the pinned copies of the binary, which would pile up in the user's own.
	cache string
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "100") // The tests take turns by light and heavy.
	flag.Parse()
	selectTests()
	if testing.Short() {
		m.Run()
		return
	}
	dir, err := os.MkdirTemp("", "longhaul-e2e-")
	if err != nil {
		panic(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	binary, cache = filepath.Join(dir, "longhaul"), filepath.Join(dir, "cache")
	build := exec.Command("go", "install", "../cmd/longhaul")
	build.Env = append(os.Environ(), "GOBIN="+dir, "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		panic(fmt.Sprintf("%v: %s", err, output))
	}
	chooseImages()
	defer stopTestbed()
	m.Run()
}

type program func() (string, error)

func findOnce(find func(install.Installer, context.Context) (install.Program, error)) program {
	return sync.OnceValues(func() (string, error) {
		folders, err := home.Find()
		if err != nil {
			return "", err
		}
		found, err := find(install.Installer{Cache: folders.Cache}, context.Background())
		return found.Path, err
	})
}

var (
	temporalCLI = findOnce(install.Installer.Temporal)
	hey         = findTool("hey")
	wrk         = findTool("wrk")
	locust      = findTool("locust")
	rayPython   = findOnce(func(in install.Installer, ctx context.Context) (install.Program, error) { return in.Ray(ctx, "", "") })
)

func findTool(name string) program {
	return findOnce(func(in install.Installer, ctx context.Context) (install.Program, error) { return in.Tool(ctx, name) })
}

func need(t *testing.T, p program) string {
	t.Helper()
	path, err := p()
	if err != nil && os.Getenv("CI") != "" {
		t.Fatal(err)
	} else if err != nil {
		t.Skip(err)
	}
	return path
}

// Tests mostly wait, so several share a small machine: first a few light ones at a time,
// and then two that start Ray, which the light ones would starve. Those whose gates
// depend on speed take no turn, and so run alone.
var (
	lightTurns = make(chan struct{}, 5)
	heavyTurns = semaphore.NewWeighted(2)
	lightTests sync.WaitGroup
)

// light and heavy are deferred, so that the wait for a test's processes to end takes no turn.
func light(t *testing.T) (done func()) {
	lightTests.Add(1)
	t.Parallel()
	lightTurns <- struct{}{}
	began := time.Now()
	return func() {
		t.Logf("Its light turn took %s.", time.Since(began).Round(time.Second))
		<-lightTurns
		lightTests.Done()
	}
}

func heavy(t *testing.T) (done func()) { return takeHeavyTurns(t, 1) }

// heaviest is for a test whose own parts would starve any other.
func heaviest(t *testing.T) (done func()) { return takeHeavyTurns(t, 2) }

func takeHeavyTurns(t *testing.T, turns int64) (done func()) {
	t.Parallel()
	lightTests.Wait()
	_ = heavyTurns.Acquire(context.Background(), turns) // That context never ends.
	began := time.Now()
	return func() {
		t.Logf("Its heavy turn took %s.", time.Since(began).Round(time.Second))
		heavyTurns.Release(turns)
	}
}
