package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/monitor/raylog"
)

// runTraceback names its run if that is a member of a suite.
type runTraceback struct {
	Run string `json:"run,omitempty"`
	raylog.Traceback
}

// printTracebacks puts the commonest of each run last, where a terminal shows it.
func (a *app) printTracebacks(ctx context.Context, logs *logReader) error {
	found := []runTraceback{}
	for _, run := range logs.runs {
		var errs raylog.Errors
		err := run.read(ctx, logs.backend, true, func(_, source, chunk string) error {
			errs.Add(source, chunk)
			return nil
		})
		if err != nil {
			return err
		}
		for _, t := range errs.Tracebacks() {
			found = append(found, runTraceback{run.member, t})
		}
	}
	return a.print(found, func() string {
		var parts []string
		var run string
		for _, t := range found {
			if t.Run != run {
				parts, run = append(parts, "===== "+t.Run+" =====\n"), t.Run
			}
			parts = append(parts, fmt.Sprintf("%d× in %s:\n%s", t.Count, t.File, t.Text))
		}
		return cmp.Or(strings.Join(parts, "\n"), "The logs have no Python traceback.\n")
	})
}
