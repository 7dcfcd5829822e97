package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/longhaul-tests/longhaul/internal/analysis/report"
	"github.com/longhaul-tests/longhaul/internal/base/shell"
	"github.com/longhaul-tests/longhaul/internal/base/text"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/starter"
)

func (a *app) statusCommand() *cobra.Command {
	return a.aboutRun(&cobra.Command{
		Use:   "status ID",
		Short: "Print the progress or the result of a run",
		Long: `Print a run's result so far, without waiting. The command exits 0 whatever the verdict.
To get the verdict as an exit code, use "longhaul watch".`,
		Example: "  longhaul status nightly-412\n  longhaul status nightly-412 --json | jq .steps",
	}, func(ctx context.Context, b *backend, status starter.Status) error {
		if status.Open && !a.json {
			a.nameWorker(b, status)
			if latest, live, err := b.look(ctx, status.Record.ID); err == nil {
				return a.printStatus(latest, live)
			}
		}
		return a.printStatus(status, nil)
	})
}

// nameWorker tells which process the embedded worker of a run is.
func (a *app) nameWorker(b *backend, status starter.Status) {
	if b.embedded == nil {
		return
	}
	if pid, running := b.embedded.Worker(status.Record.ID).PID(); running {
		a.say("The run's worker is process %d.", pid)
	}
}

func (a *app) printStatus(status starter.Status, live map[string]protocol.Live) error {
	return a.print(status.Record, func() string { return statusText(status, live) })
}

// statusText ends with the verdict, where the end of a CI log shows it.
func statusText(status starter.Status, live map[string]protocol.Live) string {
	record := status.Record
	out := stepsText(record, live) + suiteText(record) + bisectText(record) + faultsText(record) + monitorText(record) +
		gatesText(record) + comparisonText(record) + "\n"
	if version := record.Environment["ray_version"]; version != "" {
		out += "Ray:     " + version + "\n"
	}
	if image := record.Environment["ray_image"]; image != "" {
		out += "Image:   " + image + "\n"
	}
	if status.Results != "" {
		out += "Result:  " + strings.TrimSuffix(status.Results, "/") + "/" + store.RecordKey(record.ID) + "\n"
		if record.ExitCode != nil {
			out += "Report:  " + strings.TrimSuffix(status.Results, "/") + "/" + store.ReportKey(record.ID, "html") + "\n"
		}
	}
	if record.Status == result.Failed && record.Kind == "" {
		out += "Logs:    longhaul logs " + shell.Word(record.ID) + " [--tracebacks]\n"
	}
	if record.CleanupError != "" {
		out += "Cleanup: " + record.CleanupError + "\n"
	}
	out += attemptsText(record)
	if record.ExitCode == nil {
		return out + strings.TrimSuffix(fmt.Sprintf("RUNNING %s: %s", record.ID, status.Progress), ": ") + "\n"
	}
	out += fmt.Sprintf("%s %s after %s (exit %d)", strings.ToUpper(string(record.Status)), record.ID,
		text.Duration(record.EndedAt.Sub(record.StartedAt)), *record.ExitCode)
	return strings.TrimSuffix(out+": "+cmp.Or(record.Reason, notComparedText(record)), ": ") + "\n"
}

func stepsText(record result.Record, live map[string]protocol.Live) string {
	var rows [][]string
	for _, s := range record.Steps {
		details := stepDetails(s, record.Attempt)
		if progress := liveText(live[s.ID], false); progress != "" {
			details = []string{progress}
		}
		rows = append(rows, []string{s.ID, string(s.Status), stepTime(s), details[0]})
		for _, detail := range details[1:] {
			rows = append(rows, []string{"", "", "", detail})
		}
	}
	return table(rows)
}

// stepDetails gives at least one line.
func stepDetails(s result.Step, attempt int) []string {
	details := wrap(metricsText(s.Metrics), 60)
	if len(s.Errors) > 0 {
		details = append(details, errorsText(s.Errors))
	}
	for _, node := range s.Nodes {
		details = append(details, fmt.Sprintf("node %.8s (%s): %s", node.ID, node.IP, figuresText(node.Metrics)))
	}
	for i, segment := range s.Segments {
		took := cmp.Or(segment.EndedAt, segment.StartedAt).Sub(segment.StartedAt)
		details = append(details, fmt.Sprintf("segment %d, in attempt %d: %s", i+1, segment.Attempt, text.Duration(took)))
	}
	if s.Attempt < attempt {
		details = append(slices.DeleteFunc(details, func(line string) bool { return line == "" }), fmt.Sprintf("(kept from attempt %d)", s.Attempt))
	}
	if s.Note != "" {
		details = append(details, "("+s.Note+")")
	}
	return details
}

func faultsText(record result.Record) string {
	const most = 10
	lines := faultLines(record)
	if len(lines) == 0 {
		return ""
	}
	if earlier := len(lines) - most; earlier > 0 {
		lines = append([]string{fmt.Sprintf("(%d earlier faults are in the result)", earlier+record.FaultsOmitted)}, lines[earlier:]...)
	}
	if repeat := record.RepeatFaults(); repeat != "" {
		lines = append(lines, "To repeat the faults that most likely did it, give the chaos step  "+repeat)
	}
	return "\n" + strings.Join(lines, "\n") + "\n"
}

func gatesText(record result.Record) string {
	if len(record.Gates) == 0 {
		return ""
	}
	var rows [][]string
	for _, gate := range record.Gates {
		rows = append(rows, []string{"gate", map[bool]string{true: "passed", false: "failed"}[gate.Passed], gate.Expr})
	}
	return "\n" + table(rows)
}

// notComparedText names the runs of a suite that had no baseline, if there are any.
func notComparedText(record result.Record) string {
	var names []string
	for _, m := range record.Runs {
		if m.Reason == result.NotCompared && record.Kind == result.KindSuite {
			names = append(names, m.Name)
		}
	}
	if len(names) == 0 {
		return ""
	}
	return result.NotCompared + " for " + text.Clip(strings.Join(names, ", "), 200)
}

// faultLines words the faults and the misses, in the order of their times.
func faultLines(record result.Record) (texts []string) {
	type line struct {
		at      time.Time
		message string
	}
	var lines []line
	for _, f := range record.Faults {
		message := fmt.Sprintf("%s: %s %d: %s", f.Step, f.Noun(), f.Index, text.OneLine(strings.TrimPrefix(f.What(), "the ")))
		if f.RecoveredAfterS != nil {
			message += fmt.Sprintf(", whole again after %ss", text.Number(*f.RecoveredAfterS))
		}
		if f.FailedRequests != nil {
			message += fmt.Sprintf(", %d requests failed", *f.FailedRequests)
		}
		lines = append(lines, line{f.At, message})
	}
	for _, m := range record.MissedFaults {
		lines = append(lines, line{m.Due, fmt.Sprintf("%s: %s %d was missed: %s", m.Step, cmp.Or(m.Kind, "kill"), m.Index, text.OneLine(m.Reason))})
	}
	slices.SortStableFunc(lines, func(a, b line) int { return a.at.Compare(b.at) })
	for _, l := range lines {
		texts = append(texts, l.message)
	}
	return texts
}

func stepTime(s result.Step) string {
	switch {
	case !s.EndedAt.IsZero():
		return text.Duration(s.EndedAt.Sub(s.StartedAt))
	case s.Status == result.Running:
		return text.Duration(time.Since(s.StartedAt).Truncate(time.Second))
	default:
		return ""
	}
}

func metricsText(metrics map[string]any) []string {
	var parts []string
	for _, name := range report.MetricNames(metrics) {
		encoded, _ := json.Marshal(metrics[name]) // It has come out of JSON.
		shown := string(encoded)
		if value, ok := metrics[name].(float64); ok {
			shown = text.Number(value)
		} else if nested, ok := metrics[name].(map[string]any); ok && len(nested) <= 8 {
			parts = append(append(parts, name+":"), metricsText(nested)...)
			continue
		} else {
			shown = text.Clip(shown, 40)
		}
		parts = append(parts, name+"="+shown)
	}
	return parts
}

func errorsText(errors map[string]int64) string {
	var parts []string
	for _, cause := range slices.Sorted(maps.Keys(errors)) {
		parts = append(parts, fmt.Sprintf("%s (%d)", cause, errors[cause]))
	}
	return "failures by cause: " + strings.Join(parts, ", ")
}

func figuresText(metrics map[string]float64) string {
	var parts []string
	for _, name := range []string{"throughput", "availability", "latency_p99_ms", "outage_s"} {
		if value, ok := metrics[name]; ok {
			parts = append(parts, name+"="+text.Number(value))
		}
	}
	return strings.Join(parts, " ")
}

// wrap joins words into lines of about width. It gives at least one.
func wrap(words []string, width int) []string {
	lines := []string{""}
	for _, word := range words {
		if last := lines[len(lines)-1]; last != "" && len(last)+len(word) >= width {
			lines = append(lines, "")
		}
		lines[len(lines)-1] += " " + word
	}
	return lines
}
