package cli

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/starter"
)

// crashing gives an open run with a crash and ten exceptions.
func crashing() starter.Status {
	c := &result.Cluster{Note: "too short to tell of leaks"}
	c.Findings = []result.Finding{{Kind: result.Crash, Role: result.Replica, Name: "Model", Count: 1, Reason: "Model\ndied\x1b[2J"}}
	for i := range 10 {
		name := fmt.Sprint("Error", i)
		c.Findings = append(c.Findings, result.Finding{Kind: result.Exception, Name: name, Count: 1200, Reason: name, Minor: true})
	}
	return starter.Status{Open: true, Record: result.Record{ID: "run", StartedAt: time.Now(), Cluster: c}}
}

func TestALogHasEachFindingOnce(t *testing.T) {
	var out strings.Builder
	status := crashing()
	view, findings := (&app{stderr: &out}).newView(status), status.Record.Cluster.Findings
	view.show(status, nil)
	assert.Contains(t, out.String(), " crash: Model died\n")
	assert.Equal(t, mostMinor, strings.Count(out.String(), "exception (minor)"))
	assert.Contains(t, out.String(), "Further minor findings")

	out.Reset()
	findings[0].Count, findings[0].Reason = 2, "Model died again"
	view.show(status, nil)
	assert.Empty(t, out.String())

	findings[0].Node, findings[10].Minor = "node 2", false
	view.show(status, nil)
	assert.Regexp(t, `^\S+ crash: Model died again \(2 times\)\n\S+ exception: Error9 \(1,200 times\)\n$`, out.String())
}

func TestFindingsStayOnAFullScreen(t *testing.T) {
	status := crashing()
	status.Record.Steps = make([]result.Step, 50)
	status.Record.Steps[30] = result.Step{ID: "traffic", Status: result.Running, StartedAt: time.Now()}
	for _, height := range []int{6, 12, 24} {
		var out strings.Builder
		view := &screenView{out: &out, live: map[string]protocol.Live{}, size: func() (int, int) { return 60, height }}
		view.show(status, nil)
		assert.Equal(t, height-2, strings.Count(out.String(), "\n"))
		assert.Contains(t, out.String(), "traffic")
		assert.Contains(t, out.String(), "\n! crash: Model died\n")
	}
}

func TestStatusShowsWhatTheMonitorFound(t *testing.T) {
	status := crashing()
	assert.Contains(t, statusText(status, nil), "\ncrash: Model died")
	assert.Contains(t, statusText(status, nil), "Error2 (1,200 times)\n(7 more in the report)\n(too short to tell of leaks)\n")

	status.Record.Cluster = &result.Cluster{Metrics: map[string]any{"nodes": map[string]any{"max": 2.0}}}
	assert.Contains(t, statusText(status, nil), "\nThe monitor found nothing wrong so far: 2 nodes.\n")
	status.Record.Cluster = nil
	assert.NotContains(t, statusText(status, nil), "monitor")
}
