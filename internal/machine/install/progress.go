package install

import (
	"strings"
	"time"
)

const (
	updateInterval   = time.Second
	maxProgressRunes = 100
)

// progress passes lines to an Installer's Progress, which may be nil.
type progress struct {
	report func(string)
	last   time.Time
}

// announce always reports the line.
func (p *progress) announce(line string) {
	p.last = time.Now()
	if p.report != nil {
		p.report(line)
	}
}

// update drops the line if it comes soon after another.
func (p *progress) update(line string) {
	if time.Since(p.last) >= updateInterval {
		p.announce(shorten(line, maxProgressRunes))
	}
}

// shorten drops the padding of a tool's tables, then cuts the text to limit runes.
func shorten(text string, limit int) string {
	text = strings.Join(strings.Fields(text), " ")
	if runes := []rune(text); len(runes) > limit {
		return string(runes[:limit-1]) + "…"
	}
	return text
}
