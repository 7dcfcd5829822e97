package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/analysis/report"
	"github.com/longhaul-tests/longhaul/internal/base/text"
	"github.com/longhaul-tests/longhaul/result"
)

// mostMinor is how many minor findings a terminal shows.
const mostMinor = 3

// findingLines gives at most so many lines, the serious findings first.
func findingLines(c *result.Cluster, most int) (lines []string) {
	if c == nil || most < 1 {
		return nil
	}
	minor := slices.DeleteFunc(slices.Clone(c.Findings), func(f result.Finding) bool { return !f.Minor })
	for _, f := range append(c.Serious(), minor[:min(len(minor), mostMinor)]...) {
		lines = append(lines, report.FindingLine(f))
	}
	if len(lines) == len(c.Findings) && len(lines) <= most {
		return lines
	} else if most == 1 {
		return lines[:1]
	}
	lines = lines[:min(len(lines), most-1)]
	return append(lines, fmt.Sprintf("(%d more in the report)", len(c.Findings)-len(lines)))
}

// monitorText is the monitor's part of a status.
func monitorText(record result.Record) string {
	if record.Cluster == nil {
		return ""
	}
	lines := append([]string{report.MonitorSummary(record)}, findingLines(record.Cluster, 15)...)
	if note := record.Cluster.Note; note != "" {
		lines = append(lines, "("+text.OneLine(note)+")")
	}
	return "\n" + strings.TrimSpace(strings.Join(lines, "\n")) + "\n"
}

// findingNews gives a line for each finding once, though its count and reason change.
type findingNews struct {
	said  map[result.Finding]bool
	minor int
}

func (n *findingNews) of(c *result.Cluster) (lines []string) {
	if c == nil {
		return nil
	}
	if n.said == nil {
		n.said = map[result.Finding]bool{}
	}
	for _, f := range c.Findings {
		identity := result.Finding{Kind: f.Kind, Role: f.Role, Name: f.Name, Node: f.Node}
		if n.said[identity] {
			continue
		}
		if f.Minor {
			n.minor++
		}
		if !f.Minor || n.minor <= mostMinor {
			n.said[identity] = true
			lines = append(lines, report.FindingLine(f))
		} else if n.minor == mostMinor+1 {
			lines = append(lines, "Further minor findings are only in the report.")
		}
	}
	return lines
}
