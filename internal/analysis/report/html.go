package report

import (
	"embed"
	"html/template"
	"strings"
	"sync"

	"github.com/longhaul-tests/longhaul/internal/base/text"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/result"
)

//go:embed page
var pageFiles embed.FS

// page is parsed on first use, since most commands never need it.
var page = sync.OnceValues(func() (*template.Template, error) {
	return template.New("page.html").Funcs(template.FuncMap{
		"count":  count[int64],
		"plural": plural[int],
		"number": text.Number,
		"time":   timeText,
		"took":   took,
		"clip":   func(s string) string { return text.Clip(s, longestValue) },
		"tone":   tone,
		"kind":   protocol.KindPrefix,
		"values": pairsOf[any],
		"texts":  pairsOf[string],
		"join":   strings.Join,
	}).ParseFS(pageFiles, "page/*")
})

// tone is the class that gives a status its colour.
func tone(status result.Status) string {
	switch status {
	case result.Passed:
		return "good"
	case result.Failed, result.Timeout:
		return "bad"
	case result.InfraError, result.Error:
		return "infra"
	case result.Running:
		return "open"
	default:
		return "none"
	}
}

// html has no script and loads nothing, so it reads the same offline and in a CI's viewer.
func html(r *run) ([]byte, error) {
	t, err := page()
	if err != nil {
		return nil, err
	}
	var out strings.Builder
	err = t.Execute(&out, r)
	return []byte(text.Printable(out.String())), err
}

// Description is the test's own.
func (r *run) Description() string { return text.Clip(r.plan.Description, longestValue) }
