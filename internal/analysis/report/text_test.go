package report

import (
	"encoding/xml"
	"errors"
	"io"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	nethtml "golang.org/x/net/html"

	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/result"
)

var markup = []string{
	`MARK</title></style></pre></svg><script>alert(1)</script><img src=x onerror=alert(1)>"' onload="x`,
	"MARK | a \\| b\n\n# heading\n```\n[link](http://example.com) @team #12 :tada: <b> `` ` *x* \\",
	"`MARK ]]> &amp; \x00\x1b[31m\x07\xff\u202e [[ATTACHMENT|/etc/hosts]] `\x1b[0m`",
}

// filled gives a run with a text wherever a user or a program can put one.
func (f fixture) filled(text string) result.Record {
	r := ended(text, 40, 60)
	r.Test, r.Team, r.Size, r.Reason, r.CleanupError = text, text, text, text, text
	r.Params, r.UnderTest, r.Labels, r.Environment = map[string]any{text: text}, []string{text}, map[string]string{text: text}, map[string]string{text: text, "ray_version": text}
	r.Kept = &result.Kept{Host: text, Reach: []string{text}}
	r.Steps[0].Status, r.Steps[0].Reason, r.Steps[0].Note = result.Failed, text, text
	r.Steps[0].Metrics, r.Steps[0].Errors = map[string]any{text: map[string]any{text: []any{text}}}, map[string]int64{text: 1}
	r.Steps[0].Nodes = []result.Node{{ID: "node", IP: text}}
	r.Steps = append(r.Steps, result.Step{ID: text, Kind: text, Status: result.Skipped, Attempt: 1})
	r.Gates = []result.Gate{{Expr: text, Reason: text, Values: map[string]any{text: text}}}
	r.Faults = []result.Fault{fault(1, 10, 5, 3), fault(1, 40, 5, 0)}
	r.Faults[0].Step, r.Faults[0].Role, r.Faults[0].Pod = text, text, text
	r.MissedFaults = []result.MissedFault{{Step: text, Role: text, Reason: text, Due: after(30)}}
	r.Attempts = []result.Attempt{{Attempt: 1, Status: result.Failed, Reason: text}}
	r.Runs = []result.Member{{ID: text + "2", Name: text, Test: text, Status: result.Failed, Reason: text}}
	r.Comparison = &result.Comparison{BaselineRuns: []string{text}, Notes: []string{text}, Metrics: []result.ComparedMetric{{Name: text, Note: text, Verdict: result.Regressed}}}
	r.Bisection = &result.Bisection{Param: text, Metric: text, Values: []string{text}, Notes: []string{text}}
	r.Bisection.Tested = []result.TestedValue{{Value: text, Verdict: "skipped", Runs: []string{text}, Reason: text}}
	r.Cluster = &result.Cluster{Note: text, Metrics: map[string]any{text: map[string]any{"max": 1.0}}}
	for _, minor := range []bool{false, true} {
		r.Cluster.Findings = append(r.Cluster.Findings, result.Finding{
			Kind: result.FindingKind(text), Role: result.Role(text), Name: text, Node: text, At: after(20), Minor: minor,
			Reason: "found " + text, Traceback: text, Growth: &result.Growth{Of: text, Process: text},
		})
	}
	f.sampled(text, 60, 5, func(_ int, values map[string]float64) { values[text] = 1 })
	f.put(store.AttemptOf(text, 1).Stacks(), []byte(text))
	f.put(store.AttemptOf(text, 1).StepLog("traffic").Key(1), []byte("the log says "+text))
	f.series(text, 1, "traffic", steady(f.t, began, 60, func(_ int, l *line) { l.LastError = text }))
	return r
}

// skeleton gives a page's elements and the names of their attributes, without its plotted labels,
// whose number depends on the length of their texts.
func skeleton(t *testing.T, page string) (tags []string) {
	root, err := nethtml.Parse(strings.NewReader(page))
	require.NoError(t, err)
	for node := range root.Descendants() {
		if node.Type == nethtml.ElementNode && node.Data != "text" {
			tags = append(tags, node.Data)
			for _, attribute := range node.Attr {
				tags = append(tags, "@"+attribute.Key)
			}
		}
	}
	return tags
}

func TestTextStaysTextInHTML(t *testing.T) {
	f := newFixture(t)
	want := skeleton(t, f.render(HTML, f.filled("plain")))
	for _, loading := range []string{"script", "img", "iframe", "a", "@src"} {
		assert.NotContains(t, want, loading)
	}
	for _, text := range markup {
		page := f.render(HTML, f.filled(text))
		assert.Equal(t, want, skeleton(t, page))
		assert.True(t, utf8.ValidString(page))
		assert.NotRegexp(t, "[\x00\x07\x1b\u202e]|ZgotmplZ", page)
		assert.Regexp(t, "the log says .?MARK", page)
	}
}

// GitHub finds mentions, references and emoji after it has parsed, in all text outside code.
func TestTextStaysCodeForGitHubsParser(t *testing.T) {
	f, parser := newFixture(t), need(t, "cmark-gfm")
	parse := func(text string) string {
		command := exec.Command(parser, "--unsafe", "-e", "table", "-e", "autolink", "-e", "strikethrough")
		command.Stdin = strings.NewReader(f.render(Markdown, f.filled(text)))
		page, err := command.Output()
		require.NoError(t, err)
		return string(page)
	}
	code := regexp.MustCompile(`(?s)<code.*?</code>`)
	want := code.ReplaceAllString(parse("MARK"), "")
	assert.NotContains(t, want, "MARK")
	for _, text := range markup {
		assert.Equal(t, want, code.ReplaceAllString(parse(text), ""))
	}
}

func TestTextStaysTextInJUnit(t *testing.T) {
	f := newFixture(t)
	elements := func(text string) (names []string) {
		content := f.render(JUnit, f.filled(text))
		assert.NotContains(t, content, "[[ATTACHMENT|")
		assert.Regexp(t, "the log says .?MARK", content)
		for decoder := xml.NewDecoder(strings.NewReader(content)); ; {
			token, err := decoder.Token()
			if errors.Is(err, io.EOF) {
				return names
			}
			require.NoError(t, err)
			if start, ok := token.(xml.StartElement); ok {
				names = append(names, start.Name.Local)
			}
		}
	}
	for _, text := range markup {
		assert.Equal(t, elements("MARK"), elements(text))
	}
}
