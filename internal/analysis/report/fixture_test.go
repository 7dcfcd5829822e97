package report

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/metrics/series"
	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/result"
)

var began = time.Date(2026, 3, 1, 22, 0, 0, 0, time.UTC)

func after(seconds float64) time.Time {
	return began.Add(time.Duration(seconds * float64(time.Second)))
}

// fixture is a folder store that a test fills.
type fixture struct {
	store.Store
	t   *testing.T
	dir string
}

func newFixture(t *testing.T) fixture {
	dir := t.TempDir()
	s, err := store.Open(dir)
	require.NoError(t, err)
	return fixture{s, t, dir}
}

// put spares a day's chunks the store's syncs.
func (f fixture) put(key string, content []byte) {
	path := filepath.Join(f.dir, key)
	require.NoError(f.t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(f.t, os.WriteFile(path, content, 0o644))
}

func (f fixture) save(records ...result.Record) {
	for _, record := range records {
		require.NoError(f.t, store.SaveRecord(f.t.Context(), f, record))
	}
}

func (f fixture) render(format Format, record result.Record) string {
	content, err := format.Render(f.t.Context(), f, record)
	require.NoError(f.t, err)
	return string(content)
}

func (f fixture) plotted(record result.Record) *run {
	r := gather(f.t.Context(), f, record)
	addPlots(f.t.Context(), f, r)
	return r
}

// line is a sample whose histogram is encoded already.
type line struct {
	series.Sample
	Latency string `json:"latency,omitempty"`
}

func latencyOf(t *testing.T, latencies ...time.Duration) string {
	histogram := series.NewHistogram()
	for _, latency := range latencies {
		histogram.Record(latency)
	}
	text, err := histogram.MarshalText()
	require.NoError(t, err)
	return string(text)
}

// steady gives the series of a load of 100 good requests a second, as change leaves each second.
func steady(t *testing.T, start time.Time, seconds int, change func(at int, l *line)) []line {
	lines, latency := []line{{Sample: series.Sample{Kind: series.Begin, Start: start}}}, latencyOf(t, 9*time.Millisecond, 10*time.Millisecond, 31*time.Millisecond)
	for at := range seconds {
		l := line{series.Sample{Kind: series.Second, From: int64(at) * 1000, To: int64(at+1) * 1000, Counts: series.Counts{Requests: 100}}, latency}
		if change != nil {
			change(at, &l)
		}
		lines = append(lines, l)
	}
	return lines
}

func (f fixture) series(runID string, attempt int, stepID string, lines []line) {
	for from := 0; from < len(lines); from += 60 {
		var chunk bytes.Buffer
		for _, l := range lines[from:min(from+60, len(lines))] {
			require.NoError(f.t, json.NewEncoder(&chunk).Encode(l))
		}
		chunk.WriteString(`{"kind":"checkpoint","offset":1}` + "\n")
		f.put(store.AttemptOf(runID, attempt).Series(stepID).Key(from/60+1), chunk.Bytes())
	}
}

// ended gives a run with one load, `traffic`, that took all its time.
func ended(id string, code int, seconds float64) result.Record {
	return result.Record{
		Schema: result.Schema, ID: id, Test: "soak", Attempt: 1, Revision: 1, Status: result.StatusOf(code), ExitCode: &code,
		StartedAt: began, EndedAt: after(seconds),
		Steps: []result.Step{{ID: "traffic", Kind: "load", Status: result.Passed, Attempt: 1, StartedAt: began, EndedAt: after(seconds), Metrics: map[string]any{}}},
	}
}

func fault(index int, at, recovery float64, failed int64) result.Fault {
	return result.Fault{
		Step: "kill_pods", Index: index, Role: "worker", Pod: "lh-nightly-412-4ee5f3c2-q4fb5-workers-worker-t957s", UID: after(at).String(),
		At: after(at), RecoveredAfterS: &recovery, FailedRequests: &failed, FirstTryFailures: &failed,
	}
}

func need(t *testing.T, program string) string {
	path, err := exec.LookPath(program)
	if err != nil && os.Getenv("CI") != "" {
		t.Fatal(err)
	} else if err != nil {
		t.Skip(err)
	}
	return path
}
