package cli

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/longhaul-tests/longhaul/internal/base/text"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/starter"
)

// view shows the progress of a run on standard error.
type view interface {
	show(status starter.Status, live map[string]protocol.Live)
	close()
}

func (a *app) newView(status starter.Status) view {
	f, isFile := a.stderr.(*os.File)
	if isFile && term.IsTerminal(int(f.Fd())) && os.Getenv("CI") == "" && os.Getenv("TERM") != "dumb" {
		return &screenView{out: f, live: map[string]protocol.Live{}, size: func() (int, int) {
			width, height, err := term.GetSize(int(f.Fd()))
			if err != nil || width == 0 {
				return 80, 24
			}
			return width, height
		}}
	}
	v := &lineView{app: a, said: map[string]bool{}, live: map[string]liveLine{}}
	v.news(status) // What happened before the command began is no news.
	return v
}

// lineView prints a plain line for each thing that happens, for logs.
type lineView struct {
	app      *app
	progress string
	said     map[string]bool
	live     map[string]liveLine
	findings findingNews
}

type liveLine struct {
	text string
	at   time.Time
}

func (v *lineView) show(status starter.Status, live map[string]protocol.Live) {
	line := func(message string) { v.app.say("%s %s", time.Now().Format(time.TimeOnly), text.OneLine(message)) }
	for _, message := range v.news(status) {
		line(message)
	}
	if status.Open { // The verdict has them all.
		for _, message := range v.findings.of(status.Record.Cluster) {
			line(message)
		}
	}
	if status.Open && status.Progress != v.progress {
		v.progress = status.Progress
		line(status.Progress)
	}
	// A day-long run prints a line a minute.
	pause := min(5*time.Second+time.Since(status.Record.StartedAt)/20, time.Minute)
	for id, beat := range live {
		message, last := liveText(beat, false), v.live[id]
		if message != "" && message != last.text && time.Since(last.at) >= pause {
			v.live[id] = liveLine{message, time.Now()}
			line(strings.TrimPrefix(id+": "+message, ": "))
		}
	}
}

// news gives the lines about kills, rounds and ended steps that it has not given before.
func (v *lineView) news(status starter.Status) (fresh []string) {
	var lines []string
	if status.Open { // The verdict has them all.
		lines = faultLines(status.Record)
	}
	for _, s := range partsOf(status.Record) {
		for _, round := range s.Rounds {
			lines = append(lines, fmt.Sprintf("%s: round %d: %s", s.ID, round.Index, figuresText(round.Metrics)))
		}
		if !s.EndedAt.IsZero() {
			lines = append(lines, fmt.Sprintf("%s %s after %s", s.ID, s.Status, stepTime(s)))
		}
	}
	for _, line := range lines {
		if !v.said[line] {
			v.said[line] = true
			fresh = append(fresh, line)
		}
	}
	return fresh
}

func (v *lineView) close() {}

// screenView redraws a block of lines in place.
type screenView struct {
	out   io.Writer
	size  func() (width, height int)
	drawn int
	// live keeps the last heartbeat, since a load has none just after each chunk.
	live map[string]protocol.Live
}

var marks = map[result.Status]string{result.Pending: " ", result.Skipped: " ", result.Running: "▸", result.Passed: "✓", result.Cancelled: "–"}

func (v *screenView) show(status starter.Status, live map[string]protocol.Live) {
	width, height := v.size()
	lines := []string{fmt.Sprintf("%s · %s · %s", status.Record.Test, text.Duration(time.Since(status.Record.StartedAt)), status.Progress)}
	if text := liveText(live[""], true); text != "" {
		lines = append(lines, "  "+text)
	}
	idWidth, running := 0, 0
	for _, s := range partsOf(status.Record) {
		idWidth = max(idWidth, len(s.ID))
	}
	for _, s := range partsOf(status.Record) {
		mark, ok := marks[s.Status]
		if !ok {
			mark = "✗"
		}
		lines = append(lines, fmt.Sprintf("%s %-*s  %s", mark, idWidth, s.ID, stepTime(s)))
		if s.Status != result.Running {
			continue
		}
		if beat := live[s.ID]; beat != (protocol.Live{}) {
			v.live[s.ID] = beat
		}
		for line := range strings.Lines(liveText(v.live[s.ID], true)) {
			lines = append(lines, "    "+line)
		}
		running = len(lines)
	}
	findings := findingLines(status.Record.Cluster, (height-2)/3)
	// The cursor cannot go back to a line that has scrolled away or wrapped.
	if room := max(height-2-len(findings), 2); len(lines) > room {
		from := max(min(running-room+2, len(lines)-room+1), 1)
		lines = append(lines[:1], lines[from:from+room-1]...)
	}
	for _, finding := range findings {
		lines = append(lines, "! "+finding)
	}
	for i, line := range lines {
		runes := []rune(strings.NewReplacer("\n", "", "\t", " ").Replace(text.Printable(line)))
		lines[i] = string(runes[:min(len(runes), width-1)]) + "\n"
	}
	v.draw(lines)
}

func (v *screenView) draw(lines []string) {
	erase := "\r\x1b[J"
	if v.drawn > 0 {
		erase = fmt.Sprintf("\x1b[%dA", v.drawn) + erase
	}
	_, _ = io.WriteString(v.out, erase+strings.Join(lines, "")) // The run does not depend on its terminal.
	v.drawn = len(lines)
}

func (v *screenView) close() { v.draw(nil) }

// liveText words a heartbeat: on one line, or with a bar on two.
func liveText(live protocol.Live, withBar bool) string {
	load := live.Load
	if load == nil {
		return text.OneLine(live.Message)
	}
	figures := fmt.Sprintf("%s req/s, p99 %s ms", text.Number(load.Rate), text.Number(load.P99MS))
	if load.Probe {
		figures = fmt.Sprintf("probe p99 %s ms", text.Number(load.P99MS))
	}
	figures += fmt.Sprintf(", %d errors in %d requests", load.Failures, load.Requests)

	seconds := func(s float64) string { return text.Duration((time.Duration(s) * time.Second)) }
	position := seconds(load.ElapsedS) + " so far, open-ended"
	if load.PlannedS > 0 {
		share := min(load.ElapsedS/load.PlannedS, 1)
		position = fmt.Sprintf("%.0f%%, %s left", 100*share, seconds(max(load.PlannedS-load.ElapsedS, 0)))
		if withBar {
			const cells = 30
			position = strings.Repeat("█", int(share*cells)) + strings.Repeat("░", cells-int(share*cells)) + " " + position
		}
	}
	if withBar {
		return position + "\n" + figures
	}
	return position + ": " + figures
}
