package install

import (
	"bufio"
	"bytes"
	"io"
	"iter"
	"regexp"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/base/text"
)

var hasWords = regexp.MustCompile(`[\pL\d]`)

// outputLines yields a tool's lines that have words in them, without colour
// codes. Each redraw of a progress bar is a line. It ends when reading does.
func outputLines(r io.Reader) iter.Seq[string] {
	return func(yield func(string) bool) {
		scanner := bufio.NewScanner(r)
		scanner.Split(splitOutput)
		for scanner.Scan() {
			line := strings.TrimSpace(text.StripANSI(scanner.Text()))
			if hasWords.MatchString(line) && !yield(line) {
				return
			}
		}
	}
}

// splitOutput breaks up an endless line, since a scanner that gave up would block the tool.
func splitOutput(data []byte, atEOF bool) (advance int, line []byte, err error) {
	if end := bytes.IndexAny(data, "\r\n"); end >= 0 {
		return end + 1, data[:end], nil
	}
	if len(data) > 0 && (atEOF || len(data) >= bufio.MaxScanTokenSize/2) {
		return len(data), data, nil
	}
	return 0, nil, nil
}

// failureSigns tell a line that explains a failure, from the weakest sign to the
// strongest. Tools follow the cause with hints and general verdicts, so the last
// line is often not the one.
var failureSigns = []*regexp.Regexp{
	regexp.MustCompile(`(?i)error|critical|fatal|failed`),
	regexp.MustCompile(`(?i)does not exist|nothing provides|no matching distribution|there is no version|no wheels|ensurepip is not|no space left`),
}

// failureReason keeps the last of the lines that explain a failure best.
type failureReason struct {
	line     string
	strength int
}

func (f *failureReason) consider(line string) {
	strength := 0
	for i, sign := range failureSigns {
		if sign.MatchString(line) {
			strength = i + 1
		}
	}
	if strength >= f.strength {
		f.line, f.strength = line, strength
	}
}

func (f *failureReason) String() string {
	const longest = 300
	return text.Clip(text.OneLine(strings.TrimRight(strings.TrimLeft(f.line, "└├╰│─▶× "), ".")), longest)
}
