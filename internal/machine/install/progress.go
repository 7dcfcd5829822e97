package install

import (
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/text"
)

const (
	updateInterval   = time.Second
	maxProgressBytes = 100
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
		p.announce(text.Clip(text.OneLine(line), maxProgressBytes))
	}
}
