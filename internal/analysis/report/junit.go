package report

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/text"
	"github.com/longhaul-tests/longhaul/result"
)

type junitTotals struct {
	Name     string `xml:"name,attr"`
	Tests    int    `xml:"tests,attr"`
	Failures int    `xml:"failures,attr"`
	Errors   int    `xml:"errors,attr"`
	Time     string `xml:"time,attr"`
}

type junitFile struct {
	XMLName xml.Name `xml:"testsuites"`
	junitTotals
	Suites []junitSuite `xml:"testsuite"`
}

type junitSuite struct {
	junitTotals
	Skipped    int         `xml:"skipped,attr"`
	Timestamp  string      `xml:"timestamp,attr,omitempty"`
	Properties []pair      `xml:"properties>property"`
	Cases      []junitCase `xml:"testcase"`
	Output     string      `xml:"system-out,omitempty"`
}

type junitCase struct {
	Name      string        `xml:"name,attr"`
	ClassName string        `xml:"classname,attr"`
	Time      string        `xml:"time,attr"`
	Failure   *junitProblem `xml:"failure"`
	Error     *junitProblem `xml:"error"`
	Skipped   *junitProblem `xml:"skipped"`
	Output    string        `xml:"system-out,omitempty"`
}

type junitProblem struct {
	Message string        `xml:"message,attr"`
	Type    result.Status `xml:"type,attr,omitempty"`
	Text    string        `xml:",chardata"`
}

// junit has a failure or an error exactly if the verdict is not a pass.
func junit(r *run) ([]byte, error) {
	file := junitFile{junitTotals: junitTotals{Name: xmlText(r.Test), Time: junitTime(r.StartedAt, r.EndedAt)}}
	var told []junitCase
	if r.Kind == result.KindSuite {
		for _, m := range r.Members {
			cases := m.Run.cases(m.Title(), nil)
			if m.Unstable {
				spare(cases)
			}
			file.add(m.Run, m.Title(), cases)
			told = append(told, cases...)
		}
	}
	if cases := r.cases(r.Test, told); len(cases) > 0 {
		file.add(r, r.Test, cases)
	}
	content, err := xml.MarshalIndent(file, "", "  ")
	return slices.Concat([]byte(xml.Header), content, []byte("\n")), err
}

// cases gives one for each step and gate, and one for the run itself unless those or the
// cases that were already told carry its verdict.
func (r *run) cases(class string, told []junitCase) (cases []junitCase) {
	logs := map[string]string{}
	for _, log := range r.Logs {
		logs[log.Step] = log.Text
	}
	for _, s := range r.Steps {
		status := s.Status
		if wentWrong(status) && r.Status == result.InfraError {
			status = result.InfraError // A step that fails on a lost cluster says nothing of the product.
		}
		c := newCase(class+".steps", s.ID, status, s.Reason, logs[s.ID])
		c.Time, c.Output = junitTime(s.StartedAt, s.EndedAt), lines(append(pairLines(pairsOf(s.Metrics)), causes(s.Errors), r.Origin(s), s.Note)...)
		cases = append(cases, c)
	}
	for _, g := range r.GateRows() {
		output := pairLines(g.Values)
		for _, m := range g.Margins {
			output = append(output, fmt.Sprintf("%s must be %s: %s", m.Value, m.Limit, m.Text))
		}
		c := newCase(class+".gates", g.Expr, g.Status, g.Reason, "")
		c.Output = lines(output...)
		cases = append(cases, c)
	}

	whole := newCase(class, "run", r.Status, r.Reason, logs[""])
	if r.Status == result.Running || r.Status == result.Cancelled {
		whole.Error, whole.Skipped = whole.Skipped, nil // What was not judged must not look green.
	}
	whole.Time, whole.Output = junitTime(r.StartedAt, r.EndedAt), lines(r.Finding())
	carries := func(c junitCase) bool {
		return (whole.Failure == nil || c.Failure != nil) && (whole.Error == nil || c.Error != nil)
	}
	if !slices.ContainsFunc(slices.Concat(told, cases), carries) {
		cases = append(cases, whole)
	}
	return cases
}

func newCase(class, name string, status result.Status, reason, log string) junitCase {
	c := junitCase{Name: xmlText(name), ClassName: xmlText(class), Time: "0"}
	problem := &junitProblem{Type: status, Message: xmlText(cmp.Or(text.Clip(reason, longestText), string(status))), Text: lines(text.Clip(reason, longestText), log)}
	switch status {
	case result.Passed:
	case result.Failed, result.Timeout:
		c.Failure = problem
	case result.Pending, result.Skipped, result.Running, result.Cancelled:
		c.Skipped = problem
	default:
		c.Error = problem
	}
	return c
}

// spare keeps an unstable test from failing a build by way of its JUnit.
func spare(cases []junitCase) {
	for i, c := range cases {
		if problem := cmp.Or(c.Failure, c.Error); problem != nil {
			problem.Message = fmt.Sprintf("unstable, so it does not block: %s: %s", problem.Type, problem.Message)
			cases[i].Failure, cases[i].Error, cases[i].Skipped = nil, nil, problem
		}
	}
}

func (f *junitFile) add(r *run, name string, cases []junitCase) {
	s := junitSuite{junitTotals: junitTotals{Name: xmlText(name), Tests: len(cases), Time: junitTime(r.StartedAt, r.EndedAt)}, Cases: cases}
	if !r.StartedAt.IsZero() {
		s.Timestamp = r.StartedAt.UTC().Format("2006-01-02T15:04:05")
	}
	if r.Cluster != nil {
		s.Output = lines(slices.Concat([]string{r.MonitorSummary()}, r.findingLines(), []string{text.Clip(r.Cluster.Note, longestText)})...)
	}
	facts := []pair{{"id", r.ID}, {"status", string(r.Status)}, {"attempt", fmt.Sprint(r.Attempt)}, {"flaky", fmt.Sprint(r.Flaky)}}
	for _, p := range append(facts, r.Facts()...) {
		s.Properties = append(s.Properties, pair{xmlText(p.Name), xmlText(p.Value)})
	}
	for _, c := range cases {
		switch {
		case c.Failure != nil:
			s.Failures++
		case c.Error != nil:
			s.Errors++
		case c.Skipped != nil:
			s.Skipped++
			c.Skipped.Type = "" // Most schemas have no such attribute there.
		}
	}
	f.Suites = append(f.Suites, s)
	f.Tests, f.Failures, f.Errors = f.Tests+s.Tests, f.Failures+s.Failures, f.Errors+s.Errors
}

func junitTime(from, to time.Time) string {
	if from.IsZero() || to.Before(from) {
		return "0"
	}
	return fmt.Sprintf("%.3f", to.Sub(from).Seconds())
}

func pairLines(pairs []pair) (texts []string) {
	for _, p := range pairs {
		texts = append(texts, p.Name+" = "+p.Value)
	}
	return texts
}

func lines(texts ...string) string {
	return xmlText(strings.Join(slices.DeleteFunc(texts, func(text string) bool { return text == "" }), "\n"))
}

// xmlText also breaks the mark on which Jenkins and GitLab attach a file that a test's output names.
func xmlText(s string) string {
	return strings.ReplaceAll(text.Printable(s), "[[ATTACHMENT|", "[[ ATTACHMENT|")
}
