package runner

import (
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/load/driver"
	"github.com/longhaul-tests/longhaul/internal/load/tool"
	"github.com/longhaul-tests/longhaul/internal/machine/home"
	"github.com/longhaul-tests/longhaul/internal/machine/install"
	"github.com/longhaul-tests/longhaul/internal/metrics/series"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

func TestEveryToolHasItsDriver(t *testing.T) {
	assert.ElementsMatch(t, tool.Names(), slices.Collect(maps.Keys(Drivers)))
	for _, declared := range tool.All {
		_, hasPods := Drivers[declared.Name].(driver.PodDriver)
		assert.Equal(t, declared.Image != "", hasPods, declared.Name)
		assert.Positive(t, declared.Silence, declared.Name)
	}
}

// fake is the least that a Driver must do. It sends one request at a time, and writes a sample for each.
type fake struct{}

func (fake) Run(job driver.Job, out *driver.SampleWriter) error {
	err := out.SetStart(time.Now())
	now := func() int64 { return time.Since(out.Start()).Milliseconds() }
	if end, _, _ := out.WindowEnd(job); err == nil && time.Now().Before(end) {
		err = out.Write(series.Sample{Kind: series.Begin, Start: out.Start(), From: now()})
	}
	for from := now(); err == nil; from = out.Last.To {
		end, _, _ := out.WindowEnd(job)
		if time.Now().After(end) {
			return out.End(end)
		}
		time.Sleep(10 * time.Millisecond)
		s := series.Sample{Kind: series.Second, From: from, Counts: series.Counts{Requests: 1, Failures: 1}}
		req, _ := http.NewRequest(http.MethodGet, string(job.Config.URL), nil)
		if reply, err := http.DefaultTransport.RoundTrip(req); err == nil && reply.Body.Close() == nil && reply.StatusCode == http.StatusOK {
			s.Failures = 0
		}
		s.To = min(now(), end.Sub(out.Start()).Milliseconds())
		s.Latency = s.Latency.With(time.Duration(s.To-s.From) * time.Millisecond)
		err = out.Write(s)
	}
	return err
}

// subject is a driver, with a service and a folder of its own.
type subject struct {
	*testing.T
	driver  driver.Driver
	job     driver.Job
	outline step.Outline
	folder  driver.Folder
	server  *httptest.Server
	served  atomic.Int64
	// behave may be set before run.
	behave http.HandlerFunc
}

const senders = 2

func newSubject(t *testing.T, name string, duration time.Duration) *subject {
	s := &subject{T: t, driver: Drivers[name], folder: driver.At(t.TempDir()), behave: func(http.ResponseWriter, *http.Request) {}}
	config := step.Load{Tool: name, Duration: step.Duration(duration), MaxUnmeasured: step.Duration(time.Hour)}
	if s.driver == nil {
		s.driver, config.Tool = fake{}, tool.Default
	}
	declared := tool.Named(config.Tool)
	if declared.Program != nil {
		s.job.Program = findProgram(t, name)
	}
	if declared.Has(tool.Connections) {
		config.Connections = senders
	} else {
		config.Users = senders
	}
	s.server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.served.Add(1)
		time.Sleep(10 * time.Millisecond)
		s.behave(w, r)
	}))
	t.Cleanup(s.server.Close)
	config.URL = step.URL(s.server.URL)
	config.Outline(&s.outline)
	require.Empty(t, s.outline.Problems)
	s.job.Config = config
	return s
}

// findProgram installs only in CI, where a tool that is missing fails the test.
func findProgram(t *testing.T, name string) string {
	inCI := os.Getenv("CI") != ""
	folders, err := home.Find()
	require.NoError(t, err)
	program, err := install.Installer{Cache: folders.Cache, Offline: !inCI}.Tool(t.Context(), name)
	if err != nil && !inCI {
		t.Skip(err)
	}
	require.NoError(t, err)
	return program.Path
}

// beganAgo leaves the folder as a generator does that began then, and died at once.
func (s *subject) beganAgo(ago time.Duration) (start time.Time) {
	out, err := driver.Open(s.folder)
	require.NoError(s, err)
	defer out.Close()
	require.NoError(s, out.SetStart(time.Now().Add(-ago)))
	require.NoError(s, out.Write(series.Sample{Kind: series.Begin, Start: out.Start()}))
	return out.Start()
}

// run checks the order of the samples, and sums them.
func (s *subject) run() (*series.Aggregator, map[string]float64) {
	out, err := driver.Open(s.folder)
	require.NoError(s, err)
	defer out.Close()
	require.NoError(s, s.driver.Run(s.job, out), disk.Tail(s.folder.Log(), 4096))

	total := &series.Aggregator{}
	for line := range strings.Lines(disk.Tail(s.folder.Samples(), 1<<24)) {
		if line == "\n" {
			continue
		}
		var sample series.Sample
		require.NoError(s, json.Unmarshal([]byte(line), &sample))
		require.False(s, total.Ended, "a sample follows the End")
		total.Add(s.job.Config, sample)
		require.False(s, total.Start.IsZero(), "the first sample is no Begin")
	}
	require.True(s, total.Ended)
	assert.WithinDuration(s, out.Start(), total.Start, time.Millisecond)
	return total, total.Metrics(s.job.Config)
}

func (s *subject) cannotPass() {
	total, _ := s.run()
	code, reason := total.Verdict(s.job.Config)
	assert.Equal(s, result.ExitStepFailed, code, reason)
}

func TestTheContractOfADriver(t *testing.T) {
	clauses := map[string]struct {
		duration time.Duration
		check    func(*subject)
	}{
		"it counts what the service saw, and gives the metrics that it declares": {2 * time.Second, func(s *subject) {
			total, metrics := s.run()
			code, reason := total.Verdict(s.job.Config)
			assert.Zero(s, code, reason)
			assert.Zero(s, metrics["failures"])
			assert.InDelta(s, 2, metrics["duration_s"], 0)
			uncounted := float64(s.served.Load()) - metrics["requests"]
			if declared := tool.Named(s.job.Config.Tool); declared.Probed && !declared.ReportsAfterDrain {
				assert.InDelta(s, senders/2, uncounted, senders/2, "it abandons only the requests in flight")
			} else {
				assert.Zero(s, uncounted)
			}
			// A tool's own report has no p99 for a hundred requests or fewer.
			given := append(slices.Collect(maps.Keys(metrics)), "latency_p99_ms")
			assert.Subset(s, given, s.outline.Metrics)
			assert.Subset(s, s.outline.Metrics, given)
		}},
		"errors are samples": {time.Second, func(s *subject) {
			s.behave = func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) }
			s.cannotPass()
		}},
		"a redirect is no good reply": {time.Second, func(s *subject) {
			s.behave = func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/login", http.StatusFound) }
			s.cannotPass()
		}},
		"a dropped request is no good reply": {time.Second, func(s *subject) {
			s.behave = func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }
			s.cannotPass()
		}},
		"a request to stop closes the window": {time.Minute, func(s *subject) {
			var replies atomic.Int64
			s.behave = func(http.ResponseWriter, *http.Request) {
				if replies.Add(1) == 20 {
					assert.NoError(s, s.folder.RequestStop(time.Minute))
				}
			}
			_, metrics := s.run()
			assert.Less(s, metrics["duration_s"], 30.0)
			assert.GreaterOrEqual(s, metrics["requests"], 20.0-senders)
			assert.Zero(s, metrics["failures"])
		}},
		"a successor keeps the clock, and leaves a gap": {time.Hour + time.Minute, func(s *subject) {
			start := s.beganAgo(time.Hour)
			var replies atomic.Int64
			s.behave = func(http.ResponseWriter, *http.Request) {
				if replies.Add(1) == 20 {
					assert.NoError(s, s.folder.RequestStop(time.Minute))
				}
			}
			total, metrics := s.run()
			assert.WithinDuration(s, start, total.Start, time.Millisecond)
			assert.GreaterOrEqual(s, metrics["unmeasured_s"], time.Hour.Seconds())
			assert.Less(s, metrics["outage_s"], 60.0)
			assert.Positive(s, metrics["requests"])
		}},
		"a successor sends nothing after the window": {time.Second, func(s *subject) {
			s.beganAgo(time.Minute)
			_, metrics := s.run()
			assert.Zero(s, s.served.Load())
			assert.InDelta(s, 1, metrics["unmeasured_s"], 0)
		}},
	}
	for _, name := range append(tool.Names(), "fake") {
		for clause, c := range clauses {
			t.Run(name+"/"+clause, func(t *testing.T) {
				t.Parallel()
				c.check(newSubject(t, name, c.duration))
			})
		}
	}
}
