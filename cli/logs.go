package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/longhaul-tests/longhaul/internal/base/poll"
	"github.com/longhaul-tests/longhaul/internal/base/suggest"
	"github.com/longhaul-tests/longhaul/internal/base/text"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/starter"
)

type logsFlags struct {
	follow, cluster, tracebacks bool
	step                        string
	attempt                     int
}

func (a *app) logsCommand() *cobra.Command {
	var flags logsFlags
	command := a.aboutRun(&cobra.Command{
		Use:     "logs ID",
		Short:   "Print the logs of a run",
		Long:    "Print Ray's logs, and then the log of each step. A step's log has what its script printed,\nor the errors and reports of its load. With --json, each line of output is a JSON object\nwith a source and a piece of text.",
		Example: "  longhaul logs nightly-412 --step traffic\n  longhaul logs nightly-412 --tracebacks\n  longhaul logs nightly-412 -f",
	}, func(ctx context.Context, b *backend, status starter.Status) error {
		return a.logs(ctx, b, status, flags)
	})
	command.Flags().BoolVarP(&flags.follow, "follow", "f", false, "keep printing until the run ends; Ctrl-C does not cancel the run")
	command.Flags().StringVar(&flags.step, "step", "", "print only the log of the step with this `id`")
	command.Flags().BoolVar(&flags.cluster, "cluster", false, "print only Ray's logs")
	command.Flags().IntVar(&flags.attempt, "attempt", 0, "print the logs of the earlier attempt with this `number`")
	command.Flags().BoolVar(&flags.tracebacks, "tracebacks", false, "print only the Python tracebacks, each once and with its count")
	command.MarkFlagsMutuallyExclusive("tracebacks", "follow")
	return command
}

// logSource is one log, and how many of its chunks have been read.
type logSource struct {
	name   string
	chunks store.Chunks
	read   int
}

func logSources(record result.Record, flags logsFlags) ([]*logSource, error) {
	if flags.attempt < 0 || flags.attempt > record.Attempt {
		return nil, usagef("--attempt must be from 1 to %d", record.Attempt)
	}
	keys := store.AttemptOf(record.ID, cmp.Or(flags.attempt, record.Attempt))
	var sources []*logSource
	var ids []string
	if flags.cluster || flags.step == "" {
		sources = append(sources, &logSource{name: "cluster", chunks: keys.ClusterLog()})
	}
	for _, s := range record.Steps {
		ids = append(ids, s.ID)
		if s.ID == flags.step || flags.step == "" && !flags.cluster {
			sources = append(sources, &logSource{name: s.ID, chunks: store.AttemptOf(record.ID, cmp.Or(flags.attempt, s.Attempt)).StepLog(s.ID)})
		}
	}
	if flags.step != "" && !slices.Contains(ids, flags.step) {
		return nil, usagef("the run has no step %s: %s", flags.step, suggest.Hint(flags.step, ids))
	}
	return sources, nil
}

func (a *app) logs(ctx context.Context, b *backend, status starter.Status, flags logsFlags) error {
	id, ensureWorker := status.Record.ID, b.ensurer(status)
	sources, err := logSources(status.Record, flags)
	if err != nil {
		return err
	}
	if flags.tracebacks {
		finder := &tracebackFinder{found: []*traceback{}, byKey: map[string]*traceback{}}
		if err := b.readLogs(ctx, status, sources, finder.add); err != nil {
			return err
		}
		return a.printTracebacks(finder.found)
	}
	printer, attempt := a.logPrinter(len(sources) > 1), status.Record.Attempt
	return poll.Until(ctx, refreshEvery, func() (bool, error) {
		// The status is from before the logs are read, so the last read has them all.
		last := !flags.follow || !status.Open
		if latest := status.Record; flags.attempt == 0 && latest.Attempt != attempt {
			attempt = latest.Attempt
			sources, _ = logSources(latest, flags) // The steps are the same.
		}
		if err := b.readLogs(ctx, status, sources, printer); err != nil {
			return false, err
		}
		if last {
			if !slices.ContainsFunc(sources, func(source *logSource) bool { return source.read > 0 }) {
				a.say("Nothing has been logged.")
			}
			return true, nil
		}
		if latest, err := b.Status(ctx, id); err == nil { // Through an outage, it stays open.
			status = latest
		}
		return false, ensureWorker()
	})
}

// storeOf gives the store that a run writes to, unless --results names another.
func (b *backend) storeOf(ctx context.Context, status starter.Status) (store.Store, error) {
	location := b.results
	if !b.chosen && status.Results != "" {
		location = status.Results
	}
	s, err := store.Open(location)
	if err != nil || status.Record.Environment["host"] == "" {
		return s, err // The run has not reached its machine, so it has no logs anywhere.
	}
	if _, err := s.Get(ctx, store.AttemptOf(status.Record.ID, status.Record.Attempt).Plan()); errors.Is(err, fs.ErrNotExist) {
		return nil, verdict.Newf(result.ExitStore, "%s does not hold the run. It wrote to %s on %s: point --results at a copy or a mount of that",
			location, status.Results, status.Record.Environment["host"])
	}
	return s, nil
}

// readLogs passes on the chunks that it has not read before.
func (b *backend) readLogs(ctx context.Context, status starter.Status, sources []*logSource, use func(source, chunk string) error) error {
	s, err := b.storeOf(ctx, status)
	if err != nil {
		return err
	}
	for _, source := range sources {
		for ; ; source.read++ {
			chunk, err := s.Get(ctx, source.chunks.Key(source.read+1))
			if errors.Is(err, fs.ErrNotExist) {
				break
			}
			if err == nil {
				err = use(source.name, string(chunk))
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// logPrinter leaves the bytes as they are, unless they go to a terminal.
func (a *app) logPrinter(headings bool) func(source, chunk string) error {
	var current string
	return func(source, chunk string) error {
		if a.json {
			return json.NewEncoder(a.stdout).Encode(map[string]string{"source": source, "text": chunk})
		}
		if headings && current != source {
			chunk, current = "\n===== "+source+" =====\n"+chunk, source
		}
		if f, ok := a.stdout.(*os.File); ok && term.IsTerminal(int(f.Fd())) {
			chunk = text.Printable(chunk)
		}
		_, err := io.WriteString(a.stdout, chunk)
		return err
	}
}
