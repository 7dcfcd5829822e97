// Package sliced has the drivers of hey and wrk, which have no timeline and report only at their end. Such a
// tool runs in slices. A probe beside it sees the outages, and shows whether its reports can be true.
package sliced

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/longhaul-tests/longhaul/internal/load/driver"
	"github.com/longhaul-tests/longhaul/internal/load/generator"
	"github.com/longhaul-tests/longhaul/internal/load/reply"
	"github.com/longhaul-tests/longhaul/internal/load/tool"
	"github.com/longhaul-tests/longhaul/internal/load/toolparse"
	"github.com/longhaul-tests/longhaul/internal/machine/proc"
	"github.com/longhaul-tests/longhaul/internal/metrics/series"
	"github.com/longhaul-tests/longhaul/step"
)

const (
	// longestSlice bounds what is lost if the tool dies, and how stale the figures get.
	longestSlice = 5 * time.Minute
	// shortestSlice gives a tool the time to install its handler for SIGINT.
	shortestSlice = 300 * time.Millisecond

	causeTimeout, causeConnection = series.CauseTimeout, series.CauseConnection
)

// Driver runs a program in slices, one after the other.
type Driver struct{ program program }

// program is how one tool differs from the others.
type program interface {
	// args are those of a slice of this length, which SIGINT may end sooner.
	args(config step.Load, files string, length time.Duration) []string
	// cannotConnect says whether the tool gave up at once because the service is out of reach.
	cannotConnect(firstLine string) bool
	// canMiss says whether it may count a request that fails for this cause as good.
	canMiss(cause string) bool
	// checkRun and checkStretch say why its figures for one slice, or for a stretch of the window, cannot be true.
	checkRun(config step.Load, run toolRun) string
	checkStretch(config step.Load, e *evidence) string
}

// probeRate is the requests a second beside a tool: 5, or up to 10 if a window would
// otherwise have fewer than 30 to check the tool's report by.
func probeRate(config step.Load) float64 {
	planned, ok := series.Planned(config)
	if !ok {
		return 5
	}
	return min(max(30/(planned-config.Skip.Std()).Seconds(), 5), 10)
}

// Run implements [driver.Driver].
func (d Driver) Run(job driver.Job, out *driver.SampleWriter) error {
	r := &runner{audit: audit{config: job.Config, program: d.program}, job: job, out: out}
	probe := generator.Probe{Rate: probeRate(job.Config), Check: r.check, Beside: r.runSlices}
	job.Config.Request = probeRequest(job.Config)
	return probe.Run(job, out)
}

// probeRequest is the request as the tool sends it, but for the User-Agent.
func probeRequest(config step.Load) step.Request {
	t, probed := tool.Named(config.Tool), config.Request
	probed.Insecure = probed.Insecure || !t.Has(tool.CheckedTLS)
	probed.Headers = map[string]step.Header{"User-Agent": {Text: "longhaul-probe"}}
	if t.ContentType != "" {
		probed.Headers["Content-Type"] = step.Header{Text: t.ContentType}
	}
	for name, header := range config.Headers {
		maps.DeleteFunc(probed.Headers, func(other string, _ step.Header) bool { return strings.EqualFold(other, name) })
		probed.Headers[name] = header
	}
	return probed
}

// runner runs the slices of one load.
type runner struct {
	audit
	job    driver.Job
	out    *driver.SampleWriter
	window generator.Window
}

func (r *runner) runSlices(ctx context.Context, window generator.Window) error {
	r.window = window
	for ctx.Err() == nil && window.End()-window.Now() > shortestSlice {
		if err := r.runSlice(ctx); err != nil {
			return err
		}
	}
	return nil
}

// sliceEnd is the next point at which figures must be told apart.
func sliceEnd(config step.Load, from, windowEnd time.Duration) time.Duration {
	skip, round := config.Skip.Std(), config.Round.Std()
	boundary := windowEnd
	if from < skip {
		boundary = skip
	} else if round > 0 {
		boundary = min(boundary, skip+((from-skip)/round+1)*round)
	}
	if boundary-from > longestSlice+longestSlice/10 {
		return from + longestSlice
	}
	return boundary
}

func (r *runner) runSlice(ctx context.Context) error {
	from := r.window.Now()
	to := sliceEnd(r.config, from, r.window.End())
	var output bytes.Buffer
	name := r.config.Tool
	cmd := exec.Command(r.job.Program, r.args(r.config, r.job.Files, to-from)...)
	cmd.Stdout, cmd.Stderr = &output, &output
	if err := cmd.Start(); err != nil {
		return err
	}
	frozen, err := r.supervise(ctx, cmd, from, to)
	now := r.window.Now()
	// The samples have the figures; this is only commentary.
	_ = r.out.Logf("%s, from second %.1f to %.1f:\n%s", name, from.Seconds(), now.Seconds(), strings.TrimSuffix(output.String(), "\n"))
	driver.DieIfSignalled(err)
	report, err := r.readReport(&output, err)
	if err != nil {
		return err
	}
	if report.Requests == 0 {
		r.window.SleepUntil(ctx, min(now+shortestSlice, to))
		now = r.window.Now()
	}
	end := r.window.End()
	to = min(to, now, end)
	slice := series.Sample{
		Kind: series.Slice, From: from.Milliseconds(), To: to.Milliseconds(), Final: end-now <= shortestSlice,
		Counts: countsOf(report, r.config.Statuses), LatencyMS: report.LatencyMS,
	}
	r.note(toolRun{
		counts: countsOf(report, r.config.Statuses), mean: report.MeanLatency, latencyMS: report.LatencyMS,
		cpu: cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime(), frozen: frozen,
	})
	var drained series.Counts
	if waited := now - to; tool.Named(name).ReportsAfterDrain && now > end {
		// Interrupted, it awaits one reply on each connection.
		late := math.Round(float64(r.config.Connections) * float64(now-end) / float64(waited))
		drained = takeDrained(&slice.Counts, int64(late), waited > r.config.RequestTimeout.Std()/2)
	}
	r.window.Add(now, withExamples(slice, name))
	if drained.Requests > 0 {
		drain := series.Sample{Kind: series.Second, Drain: true, From: end.Milliseconds(), To: now.Milliseconds(), Counts: drained}
		r.window.Add(now, withExamples(drain, name))
	}
	return nil
}

// supervise interrupts the tool at `to` or when the window closes, and waits for it.
// It also says whether the tool or this process was frozen meanwhile.
func (r *runner) supervise(ctx context.Context, cmd *exec.Cmd, from, to time.Duration) (frozen bool, err error) {
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	interrupted := make(chan struct{})
	go func() {
		r.window.SleepUntil(ctx, to)
		r.window.SleepUntil(context.Background(), from+shortestSlice)
		close(interrupted)
	}()
	defer r.window.SetBlind(false)

	killAt, lookedAt := time.Duration(math.MaxInt64), r.window.Now()
	for ticks := time.Tick(500 * time.Millisecond); ; {
		select {
		case err := <-ended:
			return frozen || r.window.Now()-lookedAt > generator.FrozenAfter, err
		case <-interrupted:
			interrupted = nil
			killAt = r.window.Now() + r.config.Drain() + 30*time.Second
			_ = cmd.Process.Signal(os.Interrupt) // If it has ended, that is reported next.
		case <-ticks:
			now, stopped := r.window.Now(), proc.Frozen(cmd.Process.Pid)
			frozen, lookedAt = frozen || stopped || now-lookedAt > generator.FrozenAfter, now
			r.window.SetBlind(stopped)
			if now > killAt {
				_ = cmd.Process.Kill()
			}
		}
	}
}

// readReport takes a tool that could not connect, or got no reply, for one that has
// nothing to report: the probe shows what the service did meanwhile.
func (r *runner) readReport(output *bytes.Buffer, exit error) (toolparse.Report, error) {
	message, _, _ := strings.Cut(strings.TrimSpace(output.String()), "\n")
	if r.cannotConnect(message) {
		return toolparse.Report{}, nil
	} else if exit != nil {
		return toolparse.Report{}, fmt.Errorf("%s failed (%w): %s", r.config.Tool, exit, message)
	}
	reports, err := toolparse.Read(r.config.Tool+"'s report", output)
	if errors.Is(err, toolparse.ErrNoRequests) {
		return toolparse.Report{}, nil
	} else if err != nil {
		return toolparse.Report{}, err
	}
	return reports[0], nil
}

// countsOf judges the replies by the step's status, if the report tells statuses apart.
func countsOf(report toolparse.Report, good step.Statuses) series.Counts {
	counts := series.Counts{Requests: report.Requests}
	fail := func(cause string, n int64) {
		counts.Failures += n
		counts.CountErrors(cause, n)
	}
	for cause, n := range report.Errors {
		if len(report.Statuses) == 0 || !strings.HasPrefix(cause, reply.StatusPrefix) {
			fail(cause, n)
		}
	}
	for status, n := range report.Statuses {
		if !good.Has(status) {
			fail(reply.StatusPrefix+strconv.Itoa(status), n)
		}
	}
	return counts
}

// takeDrained moves n requests, which ended after the window, out of a slice's counts. The
// report does not say which they were, so they are taken for good ones or, if the tool
// waited long enough, for time-outs.
func takeDrained(slice *series.Counts, n int64, timedOut bool) (drained series.Counts) {
	if late := min(n, slice.Errors[causeTimeout]); timedOut && late > 0 {
		drained.Failures = late
		drained.CountErrors(causeTimeout, late)
		slice.Errors[causeTimeout] -= late
		if slice.Errors[causeTimeout] == 0 {
			delete(slice.Errors, causeTimeout)
		}
	}
	drained.Requests = min(n, drained.Failures+slice.Requests-slice.Failures)
	slice.Requests -= drained.Requests
	slice.Failures -= drained.Failures
	return drained
}

// withExamples words a tool's failures.
func withExamples(s series.Sample, tool string) series.Sample {
	if s.Failures == 0 {
		return s
	}
	s.Examples = map[string]string{}
	for cause := range s.Errors {
		example := cmp.Or(map[string]string{causeTimeout: generator.NoReplyInTime, causeConnection: "a connection failed"}[cause], cause)
		s.Examples[cause] = example + ", says " + tool
	}
	return s
}
