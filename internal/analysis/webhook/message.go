package webhook

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/secret"
	"github.com/longhaul-tests/longhaul/internal/base/text"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/result"
)

// event is the plain JSON of a verdict. Its keys are result.json's, with the links.
type event struct {
	Schema    int               `json:"schema"`
	ID        string            `json:"id"`
	Test      string            `json:"test"`
	Kind      result.Kind       `json:"kind,omitempty"`
	Team      string            `json:"team,omitempty"`
	Size      string            `json:"size,omitempty"`
	Attempt   int               `json:"attempt"`
	Status    result.Status     `json:"status"`
	ExitCode  *int              `json:"exit_code"`
	Reason    string            `json:"reason"`
	Flaky     bool              `json:"flaky,omitempty"`
	StartedAt time.Time         `json:"started_at"`
	EndedAt   time.Time         `json:"ended_at"`
	Versions  map[string]string `json:"versions"`
	Labels    map[string]string `json:"labels"`
	Gates     []result.Gate     `json:"gates,omitempty"`
	Findings  []result.Finding  `json:"findings,omitempty"`
	Runs      []result.Member   `json:"runs,omitempty"`
	Bisection *result.Bisection `json:"bisection,omitempty"`
	Links     protocol.Links    `json:"links"`
}

func message(in protocol.NotifyInput, format string) ([]byte, error) {
	r := secret.MaskValue(in.Record)
	if format == "slack" {
		return json.Marshal(map[string]any{"text": slackText(r, in.Links), "unfurl_links": false})
	}
	return json.Marshal(event{
		Schema: result.Schema, ID: r.ID, Test: r.Test, Kind: r.Kind, Team: r.Team, Size: r.Size, Attempt: r.Attempt,
		Status: r.Status, ExitCode: r.ExitCode, Reason: r.Reason, Flaky: r.Flaky, StartedAt: r.StartedAt, EndedAt: r.EndedAt,
		Versions: r.Versions(), Labels: r.Labels, Gates: r.Gates, Runs: r.Runs, Bisection: r.Bisection, Links: in.Links,
		Findings: r.Cluster.Serious(),
	})
}

var (
	marks = map[result.Status]string{result.Passed: ":white_check_mark:", result.Failed: ":x:", result.Timeout: ":x:", result.Cancelled: ":no_entry_sign:"}
	// Slack reads <…> as a link or a mention, and has no escape for a backtick.
	slackEscapes = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "`", "ˋ")
)

// slackText has only `text`, which services that imitate Slack's webhooks also take.
func slackText(r result.Record, links protocol.Links) string {
	const mostListed = 10
	head := fmt.Sprintf("%s *%s* %s%s, run %s, after %s", cmp.Or(marks[r.Status], ":warning:"), strings.ToUpper(string(r.Status)),
		protocol.KindPrefix(r.Kind), code(r.Test), code(r.ID), text.Duration(r.EndedAt.Sub(r.StartedAt)))
	if r.Attempt > 1 {
		head += fmt.Sprintf(", at attempt %d", r.Attempt)
	}
	if r.Flaky {
		head += ": *flaky*"
	}
	lines := []string{head}
	reason := r.Reason
	if r.Bisection != nil {
		reason = cmp.Or(reason, r.Bisection.Answer)
	}
	if reason != "" {
		lines = append(lines, "```"+slackEscapes.Replace(text.Printable(text.Clip(reason, 1200)))+"```")
	}
	var others []string
	for _, m := range r.Runs {
		if r.Kind == result.KindSuite && m.Status != result.Passed {
			others = append(others, "• "+code(cmp.Or(m.Name, m.ID))+" "+string(m.Status)+map[bool]string{true: " (unstable)"}[m.Unstable])
		}
	}
	for _, f := range r.Cluster.Serious() {
		if !strings.Contains(reason, f.Reason) {
			others = append(others, "• "+code(f.Reason))
		}
	}
	if len(others) > mostListed {
		others = append(others[:mostListed], fmt.Sprintf("• and %d more", len(others)-mostListed))
	}
	var facts []string
	for _, values := range []map[string]string{r.Versions(), r.Labels} {
		for _, name := range slices.Sorted(maps.Keys(values)) {
			facts = append(facts, code(name+"="+values[name]))
		}
	}
	lines = append(append(lines, others...), strings.Join(facts[:min(len(facts), mostListed)], " "), link("Report", links.Report), link("Temporal UI", links.UI))
	return strings.Join(slices.DeleteFunc(lines, func(line string) bool { return line == "" }), "\n")
}

func code(s string) string {
	return "`" + slackEscapes.Replace(text.OneLine(text.Printable(text.Clip(s, 200)))) + "`"
}

// link gives an address that a browser cannot open, such as S3's, as text to copy.
func link(name, address string) string {
	switch {
	case address == "":
		return ""
	case strings.HasPrefix(address, "http://"), strings.HasPrefix(address, "https://"):
		return "<" + slackEscapes.Replace(strings.ReplaceAll(address, "|", "%7C")) + "|" + name + ">"
	default:
		return name + ": `" + slackEscapes.Replace(address) + "`"
	}
}
