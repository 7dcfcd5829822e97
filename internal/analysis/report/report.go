// Package report turns the record of a run, a suite or a bisect, and what the store has
// beside it, into a page for people, a comment for a pull request, or JUnit for CI.
package report

import (
	"bytes"
	"cmp"
	"context"
	"embed"
	"errors"
	"html/template"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/text"
	"github.com/longhaul-tests/longhaul/internal/protocol"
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
	deeper := bytes.ReplaceAll(content, []byte(`<a href="../`), []byte(`<a href="../../`))
	if err := s.Update(ctx, own, func([]byte) ([]byte, error) { return deeper, nil }); err != nil {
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

// ArtifactLink leads from the folder of any run in the store.
func (r *run) ArtifactLink(s result.Step, a result.Artifact) string {
	return (&url.URL{Path: "../" + store.AttemptOf(r.ID, s.Attempt).Artifact(s.ID, a.Name)}).EscapedPath()
}

//go:embed page
var pageFiles embed.FS

// page is parsed on first use, since most commands never need it.
var page = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("page.html").Funcs(template.FuncMap{
		"count":  count[int64],
		"plural": plural[int],
		"number": text.Number,
		"time":   timeText,
		"took":   took,
		"clip":   func(s string) string { return text.Clip(s, longestValue) },
		"prose":  func(s string) string { return text.Clip(s, longestText) },
		"causes": causes,
		"tone":   tone,
		"kind":   protocol.KindPrefix,
		"values": pairsOf[any],
		"texts":  pairsOf[string],
		"join":   strings.Join,
	}).ParseFS(pageFiles, "page/*"))
})

var tones = map[result.Status]string{
	result.Passed: "good", result.Failed: "bad", result.Timeout: "bad", result.Running: "open",
	result.InfraError: "infra", result.Error: "infra",
}

// tone is the class that gives a status its colour.
func tone(status result.Status) string { return cmp.Or(tones[status], "none") }

// html has no script and loads nothing, so it reads the same offline and in a CI's viewer.
func html(r *run) ([]byte, error) {
	var out strings.Builder
	err := page().Execute(&out, r)
	return []byte(text.Printable(out.String())), err
}

// Description is the test's own.
func (r *run) Description() string { return text.Clip(r.plan.Description, longestValue) }
