// Package raylog reads the stored logs of Ray and of steps: it groups their errors, and selects their entries.
package raylog

import (
	"strings"

	"github.com/longhaul-tests/longhaul/internal/base/text"
)

// position is where the reading of one log stands between its chunks.
type position struct {
	// File is that of the latest heading.
	File string `json:"file"`
	// Rest is a line that has not ended. It may stop within a character.
	Rest []byte `json:"rest,omitempty"`
}

// split visits each whole line but the headings, without its newline and cut to `longest` bytes.
func (p *position) split(chunk string, longest int, visit func(line string)) {
	for {
		line, rest, ended := strings.Cut(chunk, "\n")
		line, chunk = line[:min(len(line), max(longest-len(p.Rest), 0))], rest
		if !ended {
			p.Rest = append(p.Rest, line...)
			return
		}
		if len(p.Rest) > 0 {
			line, p.Rest = string(p.Rest)+line, nil
		}
		if len(line) > len("==>  <==") && strings.HasPrefix(line, "==> ") && strings.HasSuffix(line, " <==") {
			p.File = keep(line[len("==> ") : len(line)-len(" <==")])
		} else {
			visit(line)
		}
	}
}

// keep makes a piece of a chunk fit to be held: short, valid in JSON, and no reason to keep the chunk in memory.
func keep(piece string) string {
	const longest = 1000
	return strings.Clone(text.Clip(strings.ToValidUTF8(piece, "\ufffd"), longest))
}

// tail keeps at most so many bytes of the end of some lines, and marks the cut.
func tail(lines string, bytes int) string {
	const mark = "…\n"
	if len(lines) <= bytes {
		return lines
	}
	_, whole, _ := strings.Cut(lines[len(lines)-bytes+len(mark):], "\n")
	return mark + whole
}
