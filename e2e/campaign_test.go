package e2e

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
)

var (
	campaignRuns     = flag.Int("campaign", 0, "run the whole fault campaign with this many `runs`, instead of its short form")
	campaignSeed     = flag.Uint64("seed", 1, "the seed of the campaign's runs and faults")
	campaignAtOnce   = flag.Int("at-once", 16, "how many of the campaign's runs are open at a time")
	campaignClusters = flag.Bool("clusters", true, "let the whole campaign use Ray and Kubernetes")
	campaignBreak    = flag.String("break", "", "run the campaign on a build that lacks this `safeguard`: start-once")
)

// The promises that the campaign checks.
const (
	wrongVerdict = "wrong verdict"
	doubled      = "side effect doubled"
	lost         = "count lost"
	leaked       = "leaked"
	hung         = "hang"
	exposed      = "secret exposed"
)

// campaign is many runs on one fleet, while faults strike all that they depend on.
type campaign struct {
	t *testing.T
	*fleet

	mu sync.Mutex
	// figures counts what happened, and broken the violations by promise.
	figures, broken map[string]int
}

func (c *campaign) count(what string, n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.figures[what] += n
}

// check reports a broken promise, and passes ok on.
func (c *campaign) check(ok bool, promise, format string, args ...any) bool {
	c.t.Helper()
	if !ok {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.broken[promise]++
		c.t.Errorf("%s: %s", promise, fmt.Sprintf(format, args...))
	}
	return ok
}

// stream gives each part of the campaign random numbers of its own.
func stream(part uint64) *rand.Rand { return rand.New(rand.NewPCG(*campaignSeed, part)) }

// dealt gives the cards over and over, shuffled each time, so that a short campaign has them all.
func dealt[T any](random *rand.Rand, cards []T) func() T {
	var deck []T
	return func() T {
		if len(deck) == 0 {
			deck = slices.Clone(cards)
			random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
		}
		card := deck[0]
		deck = deck[1:]
		return card
	}
}

// TestCampaign is described in docs/design/campaign.md.
func TestCampaign(t *testing.T) {
	defer light(t)()
	whole := *campaignRuns > 0
	c := &campaign{t: t, figures: map[string]int{}, broken: map[string]int{}}
	c.fleet = newFleet(t, buildWithout(t, *campaignBreak), whole && *campaignClusters)
	scenarios := slices.Concat(plainScenarios, plainScenarios, trapScenarios)
	size := len(scenarios)
	if whole {
		size = *campaignRuns
	}
	if c.kube != nil {
		scenarios = append(scenarios, jobScenario, jobScenario, killScenario, signalScenario)
	}

	began := time.Now()
	faults, calm := context.WithCancel(t.Context())
	var faulty sync.WaitGroup
	c.unleash(faults, &faulty, whole)
	var trials []*trial
	var pipelines errgroup.Group
	pipelines.SetLimit(*campaignAtOnce)
	random := stream(0)
	for next := dealt(random, scenarios); len(trials) < size; {
		r := c.newTrial(len(trials)+1, next(), random)
		trials = append(trials, r)
		pipelines.Go(func() error {
			r.drive()
			r.audit() // What has been reported must be in the store by now.
			return nil
		})
		<-time.After(time.Duration(random.IntN(1000)) * time.Millisecond)
	}
	_ = pipelines.Wait()
	calm()
	faulty.Wait()
	took := time.Since(began)

	c.checkForLeaks()
	for _, r := range trials {
		r.audit() // A worker that woke late must have changed nothing.
		r.addFigures()
	}
	c.checkKills(trials)
	c.searchForSecrets()
	t.Logf("seed %d, %d runs in %s\n%s", *campaignSeed, size, took.Round(time.Second), c.summary())
}

func (c *campaign) summary() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	var lines []string
	for _, what := range slices.Sorted(maps.Keys(c.figures)) {
		lines = append(lines, fmt.Sprintf("%7d  %s", c.figures[what], what))
	}
	for _, promise := range []string{wrongVerdict, doubled, lost, leaked, hung, exposed} {
		lines = append(lines, fmt.Sprintf("%7d  broken: %s", c.broken[promise], promise))
	}
	return strings.Join(lines, "\n")
}

// safeguards are edits that the compiler sees in place of the source, so no build of the product has a switch for them.
var safeguards = map[string]struct{ file, with, without string }{
	// Each worker takes a command for a new one.
	"start-once": {"internal/machine/command.go", `Process(CommandPrefix + stepID)`, `Process(CommandPrefix + stepID + strconv.Itoa(os.Getpid()))`},
}

func buildWithout(t *testing.T, safeguard string) string {
	if safeguard == "" {
		return binary
	}
	edit, known := safeguards[safeguard]
	require.True(t, known, "there is no safeguard %s", safeguard)
	file, err := filepath.Abs(filepath.Join("..", edit.file))
	require.NoError(t, err)
	source, err := os.ReadFile(file)
	require.NoError(t, err)
	require.Contains(t, string(source), edit.with)
	dir := t.TempDir()
	edited, overlay, broken := filepath.Join(dir, "edited.go"), filepath.Join(dir, "overlay.json"), filepath.Join(dir, "longhaul")
	require.NoError(t, os.WriteFile(edited, []byte(strings.Replace(string(source), edit.with, edit.without, 1)), 0o600))
	replace, err := json.Marshal(map[string]any{"Replace": map[string]string{file: edited}})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(overlay, replace, 0o600))
	output, err := exec.Command("go", "build", "-overlay", overlay, "-ldflags=-s -w", "-o", broken, "../cmd/longhaul").CombinedOutput()
	require.NoError(t, err, "%s", output)
	return broken
}
