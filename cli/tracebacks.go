package cli

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

var (
	// fileHeading starts the part of a cluster's log that came from one file or container.
	fileHeading = regexp.MustCompile(`^==> (.+) <==$`)
	// timestamp is what Kubernetes puts before each line.
	timestamp = regexp.MustCompile(`^\d{4}-\d\d-\d\dT[\d:.]+Z `)
)

// traceback is a Python traceback that has been logged at least once.
type traceback struct {
	// File has it most often, and Count times. Ray writes many of them to two files.
	File  string `json:"file"`
	Count int    `json:"count"`
	Text  string `json:"text"`

	counts map[string]int
}

// tracebackFinder groups the tracebacks that have the same frames and type of exception.
type tracebackFinder struct {
	found []*traceback
	byKey map[string]*traceback

	source, file string
	// frames is the traceback that is being read, and rest a line that has not ended yet.
	frames, rest string
}

func (f *tracebackFinder) add(source, chunk string) error {
	if source != f.source {
		f.source, f.file, f.frames, f.rest = source, source, "", ""
	}
	lines := strings.Split(f.rest+chunk, "\n")
	f.rest = lines[len(lines)-1]
	for _, line := range lines[:len(lines)-1] {
		f.addLine(timestamp.ReplaceAllString(line, ""))
	}
	return nil
}

func (f *tracebackFinder) addLine(line string) {
	const first = "Traceback (most recent call last):"
	switch heading := fileHeading.FindStringSubmatch(line); {
	case heading != nil:
		f.file, f.frames = heading[1], ""
	case strings.HasSuffix(line, first):
		f.frames = first + "\n"
	case f.frames != "" && strings.HasPrefix(line, " "):
		f.frames += line + "\n"
	case f.frames != "":
		f.count(line)
		f.frames = ""
	}
}

func (f *tracebackFinder) count(exception string) {
	kind, _, _ := strings.Cut(exception, ":")
	t := f.byKey[f.frames+kind]
	if t == nil {
		t = &traceback{Text: f.frames + exception + "\n", counts: map[string]int{}}
		f.byKey[f.frames+kind], f.found = t, append(f.found, t)
	}
	t.counts[f.file]++
	if t.counts[f.file] > t.Count {
		t.File, t.Count = f.file, t.counts[f.file]
	}
}

// printTracebacks puts the commonest last, where a terminal shows it.
func (a *app) printTracebacks(found []*traceback) error {
	slices.SortStableFunc(found, func(x, y *traceback) int { return x.Count - y.Count })
	return a.print(found, func() string {
		var parts []string
		for _, t := range found {
			parts = append(parts, fmt.Sprintf("%d× in %s:\n%s", t.Count, t.File, t.Text))
		}
		return cmp.Or(strings.Join(parts, "\n"), "The logs have no Python traceback.\n")
	})
}
