package workflows

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/longhaul-tests/longhaul/internal/base/markdown"
	"github.com/longhaul-tests/longhaul/internal/base/text"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// detailsOf is what the Temporal UI shows as a run's current details, in Markdown.
func detailsOf(r result.Record, progress string, now time.Time) string {
	headline := cmp.Or(r.Reason, progress)
	if r.Status == result.Passed {
		headline = "every step and gate"
	}
	text := fmt.Sprintf("**%s**, attempt %d: %s\n\n", r.Status, r.Attempt, markdown.Text(headline))
	for _, s := range r.Steps {
		line := strings.TrimSuffix(string(s.Status)+", "+cmp.Or(s.Reason, figuresOf(s.Metrics)), ", ")
		if s.Attempt < r.Attempt {
			line += fmt.Sprintf(" (kept from attempt %d)", s.Attempt)
		}
		text += fmt.Sprintf("- %s: %s\n", markdown.Text(s.ID), markdown.Text(line))
	}
	for _, run := range r.Runs {
		text += fmt.Sprintf("- %s: %s\n", markdown.Text(cmp.Or(run.Name, run.ID)), markdown.Text(strings.TrimSuffix(string(run.Status)+", "+run.Reason, ", ")))
	}
	return text + findingsOf(r.Cluster) + lastKillOf(r.Faults) + asOf(now)
}

func findingsOf(c *result.Cluster) (text string) {
	const shown = 8
	if c == nil || len(c.Findings) == 0 {
		return ""
	}
	for _, f := range c.Findings[:min(len(c.Findings), shown)] {
		text += "- " + markdown.Text(f.Reason) + "\n"
	}
	return "\nFound in the cluster:\n\n" + text
}

// stepDetailsOf is the same for a step's own workflow, which has its figures sooner.
func stepDetailsOf(sofar step.Output, now time.Time) string {
	return markdown.Text(figuresOf(sofar.Metrics)) + "\n" + lastKillOf(sofar.Faults) + asOf(now)
}

func asOf(now time.Time) string { return "\nAs of " + now.UTC().Format(time.DateTime) + " UTC" }

func figuresOf(metrics map[string]any) string {
	var parts []string
	for _, figure := range [][2]string{
		{"rate", "%.1f requests/s"}, {"availability", "availability %.5f"}, {"latency_p99_ms", "p99 %.1f ms"},
		{"kills", "%.0f kills"}, {"faults", "%.0f faults"}, {"recovery_max_s", "slowest recovery %.1f s"}, {"duration_s", "over %.0f s"},
	} {
		switch value := metrics[figure[0]].(type) {
		case float64:
			parts = append(parts, fmt.Sprintf(figure[1], value))
		case int:
			parts = append(parts, fmt.Sprintf(figure[1], float64(value)))
		}
	}
	return strings.Join(parts, ", ")
}

func lastKillOf(faults []result.Fault) string {
	if len(faults) == 0 {
		return ""
	}
	last, state := faults[len(faults)-1], "not whole again yet"
	if last.RecoveredAfterS != nil {
		state = fmt.Sprintf("whole again after %.1f s", *last.RecoveredAfterS)
	}
	return fmt.Sprintf("\nLast %s: number %d, %s at %s UTC, %s\n", last.Noun(), last.Index, markdown.Text(last.What()), last.At.UTC().Format(time.TimeOnly), state)
}

// attributesOf gives a run's search attributes by their names.
func attributesOf(r result.Record) map[string]string {
	var versions []string
	for _, name := range r.UnderTest {
		if value := r.Params[name]; value != nil && value != "" {
			versions = append(versions, fmt.Sprint(value))
		}
	}
	return map[string]string{
		protocol.TestAttribute: r.Test, protocol.StatusAttribute: string(r.Status), protocol.TeamAttribute: r.Team,
		protocol.ReleaseAttribute: cmp.Or(r.Labels["release"], strings.Join(versions, " "), r.Environment["ray_version"]),
	}
}

// index sets those of the server's search attributes that have changed.
func (l *runState) index(ctx workflow.Context) {
	const longest = 250 // A SQL store's column holds 255 characters.
	var updates []temporal.SearchAttributeUpdate
	values := attributesOf(l.record)
	for _, name := range l.resolved.Attributes {
		if value := values[name]; value != l.indexed[name] {
			updates = append(updates, temporal.NewSearchAttributeKeyKeyword(name).ValueSet(text.Prefix(value, longest)))
		}
	}
	l.indexed = values
	if len(updates) == 0 {
		return
	}
	if err := workflow.UpsertTypedSearchAttributes(ctx, updates...); err != nil {
		workflow.GetLogger(ctx).Error("The search attributes were not set.", "error", err)
	}
}
