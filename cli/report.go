package cli

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/longhaul-tests/longhaul/internal/analysis/report"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/starter"
)

type reportFlags struct {
	format, output string
	attempt        int
}

func (a *app) reportCommand() *cobra.Command {
	var flags reportFlags
	var format report.Format
	command := a.aboutRun(&cobra.Command{
		Use:   "report ID",
		Short: "Write a run's report as HTML, Markdown or JUnit",
		Long: `Write the report of a run, a suite or a bisect, even if it is still going. The command
exits 0 whatever the verdict. When a run ends, longhaul also saves the report in all three
formats beside result.json.`,
		Example: `  longhaul report nightly-412 --output report.html
  longhaul report nightly-412 --format markdown >> "$GITHUB_STEP_SUMMARY"
  longhaul report nightly-412 --format junit --output junit.xml`,
		PreRunE: func(*cobra.Command, []string) (err error) {
			format, err = flags.chosen()
			return err
		},
	}, func(ctx context.Context, b *backend, status starter.Status) error {
		return a.writeReport(ctx, b, status, format, flags)
	})
	command.Flags().StringVar(&flags.format, "format", "", "the `format`: html, markdown or junit (default: from the extension of --output, or else markdown)")
	command.Flags().StringVarP(&flags.output, "output", "o", "", "write to this `file` instead of standard output")
	command.Flags().IntVar(&flags.attempt, "attempt", 0, "report the attempt with this `number` (default: the latest)")
	completeFlag(command, "format", "html", "markdown", "junit")
	return command
}

func (f reportFlags) chosen() (report.Format, error) {
	extension := strings.ToLower(strings.TrimPrefix(filepath.Ext(f.output), "."))
	for _, format := range report.Formats {
		if format.Name == f.format || format.Extension == cmp.Or(f.format, extension) {
			return format, nil
		}
	}
	if f.format != "" {
		return report.Format{}, usagef("--format must be html, markdown or junit, not %q", f.format)
	}
	return report.Markdown, nil
}

func (a *app) writeReport(ctx context.Context, b *backend, status starter.Status, format report.Format, flags reportFlags) error {
	record := status.Record
	if flags.attempt < 0 || flags.attempt > record.Attempt {
		return usagef("the run %s has no attempt %d: its latest is %d", record.ID, flags.attempt, record.Attempt)
	}
	// A pipeline whose agent cannot read the worker's store still gets the verdict that Temporal has.
	s, err := b.storeOf(ctx, status)
	if _, reason := verdict.Of(err); err != nil {
		a.say("The report has no plots and no logs: %s", reason)
		s = nil
	}
	if flags.attempt != 0 && flags.attempt != record.Attempt {
		if err == nil {
			record, err = report.LoadAttempt(ctx, s, record.ID, flags.attempt)
		}
		if err != nil {
			return err
		}
	}
	if a.json && flags.format == "" && flags.output == "" {
		return a.print(record, nil)
	} else if a.json {
		return usagef("--json prints the result and not a report, so it cannot be used with --format or --output")
	}
	content, err := format.Render(ctx, s, record)
	if err != nil {
		return err
	}
	if flags.output == "" || flags.output == "-" {
		_, err = a.stdout.Write(content)
		return err
	}
	// It is not replaced by a rename, since it may be a link, a pipe or a file that CI holds open.
	if err := os.WriteFile(flags.output, content, 0o666); err != nil {
		return usagef("the report cannot be written: %v", err)
	}
	return nil
}
