// Package report turns the record of a run, a suite or a bisect, and what the store has
// beside it, into a page for people, a comment for a pull request, or JUnit for CI.
package report

import (
	"context"
	"errors"
	"time"

	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/result"
)

// Format is a kind of report.
type Format struct {
	// Extension is that of its file, without the dot.
	Name, Extension string

	write func(*run) ([]byte, error)
	// plots says that it needs the series, which take long to read.
	plots bool
}

// The formats. Formats has the slowest last.
var (
	JUnit    = Format{Name: "junit", Extension: "xml", write: junit}
	Markdown = Format{Name: "markdown", Extension: "md", write: markdown}
	HTML     = Format{Name: "html", Extension: "html", write: html, plots: true}
	Formats  = []Format{JUnit, Markdown, HTML}
)

// Render gives the report of a record. What the store cannot give is named in the
// report, and is no error. With a nil store, the report has only what the record says.
func (f Format) Render(ctx context.Context, s store.Store, record result.Record) ([]byte, error) {
	r := gather(ctx, s, record)
	if f.plots {
		addPlots(ctx, s, r)
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return f.write(r)
}

// plottingTime is how long the end of a run waits for its series to be read.
const plottingTime = time.Minute

// Save stores every format beside the attempt's own record and, unless a later attempt
// has begun, beside result.json.
func Save(ctx context.Context, s store.Store, record result.Record) error {
	r := gather(ctx, s, record)
	var errs []error
	for _, f := range Formats {
		if f.plots {
			reading, cancel := context.WithTimeout(ctx, plottingTime)
			addPlots(reading, s, r)
			cancel()
		}
		content, err := f.write(r)
		if err == nil {
			err = f.save(ctx, s, record, content)
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

func (f Format) save(ctx context.Context, s store.Store, record result.Record, content []byte) error {
	own := store.AttemptOf(record.ID, record.Attempt).Report(f.Extension)
	if err := s.Update(ctx, own, func([]byte) ([]byte, error) { return content, nil }); err != nil {
		return err
	}
	// An attempt saves its record before its reports, so within the update the record tells whose turn it is.
	return s.Update(ctx, store.ReportKey(record.ID, f.Extension), func([]byte) ([]byte, error) {
		if latest, err := store.LoadRecord(ctx, s, record.ID); err != nil || latest.Attempt > record.Attempt {
			return nil, err
		}
		return content, nil
	})
}
