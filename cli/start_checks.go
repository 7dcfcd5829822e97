package cli

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/analysis/compare"
	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/starter"
)

// checkHistory refuses a no_regression gate on what looks like a CI agent that is thrown
// away with its store, where every run would be a first one.
func (b *backend) checkHistory(ctx context.Context, prepared *starter.Prepared) error {
	if slices.Contains([]string{"", "0", "false"}, strings.ToLower(os.Getenv("CI"))) || b.embedded == nil || b.chosen {
		return nil
	}
	tests, err := prepared.ComparedTests()
	if err != nil || len(tests) == 0 {
		return err
	}
	// The history of one test shows that the store outlives its jobs.
	for _, test := range tests {
		if found, err := compare.HasHistory(ctx, b.store, test); found || err != nil {
			return err
		}
	}
	return usagef("no_regression would never compare: CI is set, and this machine has no earlier run of %s. "+
		"Give --results a store that outlives the CI job, such as s3://bucket/prefix. If this machine keeps its files, give --results %s", tests[0], b.results)
}

// checkResults refuses to join a run that leaves nothing where --results says.
func (b *backend) checkResults(ctx context.Context, status starter.Status) error {
	run := status.Record
	elsewhere := strings.TrimSuffix(status.Results, "/") != strings.TrimSuffix(b.results, "/")
	// A folder of a worker on another machine cannot be seen from here.
	expected := run.Status == result.Passed && (b.embedded != nil || store.IsURL(b.results))
	if !b.chosen || !elsewhere && !expected {
		return nil
	}
	// One store may have two names.
	stored, err := store.LoadRecord(ctx, b.store, run.ID)
	switch {
	case err == nil && (!elsewhere || stored.StartedAt.Equal(run.StartedAt)):
		return nil
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return err
	case !elsewhere:
		return usagef("the run %s has ended, and its results are no longer in %s: choose another id", run.ID, b.results)
	case status.Results == "":
		return usagef("the run %s already exists, but it does not write to %s: leave out --results, or choose another id", run.ID, b.results)
	default:
		return usagef("the run %s already exists, with its results in %s and not in %s: correct --results, or choose another id",
			run.ID, status.Results, b.results)
	}
}
