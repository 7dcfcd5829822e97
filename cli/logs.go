package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/base/text"
	"github.com/longhaul-tests/longhaul/internal/monitor/raylog"
	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/starter"
)

type logsFlags struct {
	follow, cluster, tracebacks, stacks bool
	step, since, until, level           string
	roles                               []string
	attempt                             int
}

func (a *app) logsCommand() *cobra.Command {
	var flags logsFlags
	command := a.aboutRun(&cobra.Command{
		Use:   "logs ID",
		Short: "Print the logs of a run or a suite",
		Long: `Print Ray's logs, and then the log of each step. A step's log has what its script printed,
or the errors and reports of its load. For a suite or a bisect, print those of each run under
its id. With --json, each line of output is a JSON object with a source and a piece of text.

--since and --until take a time, such as 03:12, '2026-01-31 03:12' or 2026-01-31T03:12:00Z.
A duration such as 10m counts back from the run's end, or from now while the run is open,
and +10m counts from its start. Times with no zone, Ray's own included, are read as local:
set TZ if the cluster was in another zone.

A traceback, or any other line with no time or level, stays with the entry before it. A line
with no time before it in its file is within any times.`,
		Example: `  longhaul logs nightly-412 --step traffic
  longhaul logs nightly-412 --tracebacks
  longhaul logs nightly-412 --role replica,proxy --level warning --since 10m
  longhaul logs nightly-412 -f`,
	}, func(ctx context.Context, b *backend, status starter.Status) error {
		return a.logs(ctx, b, status, flags)
	})
	set := command.Flags()
	set.BoolVarP(&flags.follow, "follow", "f", false, "keep printing until the run ends; Ctrl-C does not cancel the run")
	set.StringVar(&flags.step, "step", "", "print only the log of the step with this `id`")
	set.BoolVar(&flags.cluster, "cluster", false, "print only Ray's logs")
	set.IntVar(&flags.attempt, "attempt", 0, "print the logs of the earlier attempt with this `number`")
	set.BoolVar(&flags.tracebacks, "tracebacks", false, "print only the Python tracebacks, each once and with its count")
	set.BoolVar(&flags.stacks, "stacks", false, "print only the stacks of Serve's processes, which are saved when a run fails")
	set.StringVar(&flags.since, "since", "", "print only the entries from this `time` on")
	set.StringVar(&flags.until, "until", "", "print only the entries up to this `time`")
	set.StringSliceVar(&flags.roles, "role", nil, "print only the entries of these `roles`: "+strings.Join(roleNames(), ", "))
	set.StringVar(&flags.level, "level", "", "print only the entries of this `level` and worse: "+strings.Join(raylog.LevelNames, ", "))
	command.MarkFlagsMutuallyExclusive("tracebacks", "follow")
	for _, other := range []string{"follow", "step", "tracebacks", "since", "until", "role", "level"} {
		command.MarkFlagsMutuallyExclusive("stacks", other)
	}
	return command
}

func (a *app) logs(ctx context.Context, b *backend, status starter.Status, flags logsFlags) error {
	selection, err := flags.selection(status.Record)
	if err != nil {
		return err
	}
	logs := &logReader{backend: b, flags: flags, selection: selection}
	switch err := logs.update(ctx, status); {
	case err != nil:
		return err
	case flags.tracebacks:
		return a.printTracebacks(ctx, logs)
	case flags.stacks:
		return a.printStacks(ctx, logs)
	}
	printer, ensureWorker := &logPrinter{app: a, headings: logs.severalSources()}, b.ensurer(status)
	err = poll.Until(ctx, refreshEvery, func() (bool, error) {
		// The status is from before the logs are read, so the last read has them all.
		last := !flags.follow || !status.Open
		for _, run := range logs.runs {
			if err := run.read(ctx, b, last, printer.print); err != nil {
				return false, err
			}
		}
		if last {
			return true, nil
		}
		if latest, err := b.Status(ctx, status.Record.ID); err == nil { // Through an outage, it stays open.
			status = latest
		}
		if err := logs.update(ctx, status); err != nil && !status.Open {
			return false, err
		}
		return false, ensureWorker()
	})
	switch {
	case err != nil || printer.printed:
	case selection != nil:
		a.say("No entry matches.")
	default:
		a.say("Nothing has been logged.")
	}
	return err
}

func (a *app) printStacks(ctx context.Context, logs *logReader) error {
	printer := &logPrinter{app: a}
	for _, run := range logs.runs {
		s, err := logs.backend.storeOf(ctx, run.status)
		if err != nil {
			return err
		}
		record := run.status.Record
		attempt := record.Attempt
		if record.Cluster != nil {
			attempt = cmp.Or(record.Cluster.Attempt, attempt)
		}
		stacks, err := s.Get(ctx, store.AttemptOf(record.ID, cmp.Or(logs.flags.attempt, attempt)).Stacks())
		if err == nil {
			err = printer.print(run.member, "stacks", string(stacks))
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if !printer.printed {
		a.say("No stacks were saved.")
	}
	return nil
}

// logPrinter leaves the bytes as they are, unless they go to a terminal.
type logPrinter struct {
	app *app
	// headings asks for them outside a suite too.
	headings, printed bool
	heading           string
}

func (p *logPrinter) print(member, source, chunk string) error {
	p.printed = true
	piece, heading := map[string]string{"source": source, "text": chunk}, source
	if member != "" {
		piece["run"], heading = member, member+": "+source
	}
	if p.app.json {
		return json.NewEncoder(p.app.stdout).Encode(piece)
	}
	if (p.headings || member != "") && p.heading != heading {
		chunk, p.heading = "\n===== "+heading+" =====\n"+chunk, heading
	}
	if f, ok := p.app.stdout.(*os.File); ok && term.IsTerminal(int(f.Fd())) {
		chunk = text.Printable(chunk)
	}
	_, err := io.WriteString(p.app.stdout, chunk)
	return err
}
