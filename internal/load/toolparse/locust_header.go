package toolparse

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// locustColumn is a column of Locust's history that longhaul knows.
type locustColumn int

const (
	timestampColumn locustColumn = iota
	nameColumn
	requestsColumn
	failuresColumn
	typeColumn // From here on they are optional.
	usersColumn
	medianColumn
	maxColumn
	sizeColumn
	p50Column
	p90Column
	p99Column
	p99999Column
	p100Column
	locustColumnCount
)

// locustColumnNames has the name since Locust 1.0, then that of 0.x.
var locustColumnNames = [locustColumnCount][]string{
	timestampColumn: {"Timestamp"},
	nameColumn:      {"Name"},
	requestsColumn:  {"Total Request Count", "# requests"},
	failuresColumn:  {"Total Failure Count", "# failures"},
	typeColumn:      {"Type"},
	usersColumn:     {"User Count"},
	medianColumn:    {"Total Median Response Time", "Median response time"},
	maxColumn:       {"Total Max Response Time", "Max response time"},
	sizeColumn:      {"Total Average Content Size", "Average Content Size"},
	p50Column:       {"50%"},
	p90Column:       {"90%"},
	p99Column:       {"99%"},
	p99999Column:    {"99.999%", "99.999"},
	p100Column:      {"100%"},
}

// maxColumns is as many as a spreadsheet can have, and one more.
const maxColumns = 1<<14 + 1

const giveTheHistory = "give the _stats_history.csv that Locust writes with --csv"

var errLocustSummary = errors.New("this is Locust's summary file, not its history; " + giveTheHistory)

// locustHeader says where the columns of a history are.
type locustHeader struct {
	text      []byte
	delimiter byte
	index     [locustColumnCount]int // -1 for a column that is absent
	// width counts all cells, and knownWidth those up to the last known column.
	width, knownWidth int
}

// parseLocustHeader returns nil and no error for a line that is not the header of one of Locust's tables.
func parseLocustHeader(line []byte) (*locustHeader, error) {
	line = bytes.TrimPrefix(line, []byte("\ufeff")) // Each of several joined files may have one.
	if !bytes.Contains(bytes.ToLower(line), []byte("request")) {
		return nil, nil
	}
	for _, delimiter := range []byte(",;\t|") {
		var names []string
		for _, cell := range splitCells(nil, line, delimiter, maxColumns) {
			names = append(names, columnKey(string(cell)))
		}
		has := func(name string) bool { return slices.Contains(names, columnKey(name)) }
		switch {
		case len(names) < 2:
		case has("Total Request Count"), has("Total Failure Count"), has("# requests") && has("Timestamp"):
			return newLocustHeader(line, delimiter, names)
		case has("Name") && (has("Request Count") || has("# requests")):
			return nil, errLocustSummary
		}
	}
	return nil, nil
}

func newLocustHeader(line []byte, delimiter byte, names []string) (*locustHeader, error) {
	if len(names) == maxColumns {
		return nil, fmt.Errorf("this Locust history has more than %d columns; give the file that Locust wrote", maxColumns-1)
	}
	h := &locustHeader{text: bytes.Clone(line), delimiter: delimiter, width: len(names)}
	for column, aliases := range locustColumnNames {
		matches := func(name string) bool {
			return slices.ContainsFunc(aliases, func(alias string) bool { return columnKey(alias) == name })
		}
		at := slices.IndexFunc(names, matches)
		switch {
		case at < 0 && locustColumn(column) < typeColumn:
			return nil, fmt.Errorf("this Locust history has no column %q; give the file that Locust wrote", aliases[0])
		case slices.ContainsFunc(names[at+1:], matches):
			return nil, fmt.Errorf("this Locust history has the column %q twice; remove one", aliases[0])
		}
		h.index[column], h.knownWidth = at, max(h.knownWidth, at+1)
	}
	return h, nil
}

var withoutJoiners = strings.NewReplacer("_", "", "-", "")

// columnKey undoes what spreadsheets and data frames do to a name: "50%" may come back as "50,00 %" or "0.5".
func columnKey(name string) string {
	key := strings.ToLower(strings.Join(strings.Fields(withoutJoiners.Replace(name)), ""))
	digits, isPercent := strings.CutSuffix(key, "%")
	percent, err := strconv.ParseFloat(strings.Replace(digits, ",", ".", 1), 64)
	if err != nil {
		return key
	}
	if !isPercent && percent <= 1 {
		percent *= 100
	}
	return fmt.Sprintf("%.4f%%", percent)
}

func (h *locustHeader) has(column locustColumn) bool { return h.index[column] >= 0 }

// cell is empty if the header or the row lacks the column.
func (h *locustHeader) cell(cells [][]byte, column locustColumn) []byte {
	if at := h.index[column]; at >= 0 && at < len(cells) {
		return cells[at]
	}
	return nil
}

// keyWidth counts the cells that tell what kind of row a line is.
func (h *locustHeader) keyWidth() int {
	return max(h.index[timestampColumn], h.index[nameColumn], h.index[typeColumn]) + 1
}

// isAggregated tells the total from an endpoint of the same name, which has a type.
func (h *locustHeader) isAggregated(cells [][]byte) bool {
	return bytes.EqualFold(h.cell(cells, nameColumn), []byte("Aggregated")) && isBlank(h.cell(cells, typeColumn))
}

// isPlainEndpoint is a short cut for nearly every line of a full history, which
// starts like "1798185153,5,GET,/". It is true only where splitting the line
// would find a row with a type.
func (h *locustHeader) isPlainEndpoint(line []byte) bool {
	if h.index[timestampColumn] != 0 || h.index[typeColumn] != 2 || h.index[nameColumn] != 3 {
		return false
	}
	at := 0
	for _, allowed := range [...]struct{ first, last byte }{{'0', '9'}, {'0', '9'}, {'A', 'z'}} {
		start := at
		for at < len(line) && line[at]-allowed.first <= allowed.last-allowed.first {
			at++
		}
		// Every blank that is made of letters starts with an N.
		if at == start || at+1 >= len(line) || line[at] != h.delimiter || line[start]|0x20 == 'n' {
			return false
		}
		at++
	}
	if line[at] == '"' && at+1 < len(line) {
		at++
	}
	return line[at] > '"' && line[at] < utf8.RuneSelf && line[at] != h.delimiter
}

// isRow tells a row of the history from other text.
func (h *locustHeader) isRow(cells [][]byte) bool {
	return len(cells) >= h.keyWidth() && looksLikeTimestamp(h.cell(cells, timestampColumn)) && len(h.cell(cells, nameColumn)) > 0
}

// looksLikeTimestamp is true for digits, with any separators that a spreadsheet put between them.
func looksLikeTimestamp(cell []byte) bool {
	for _, c := range cell {
		if c > '9' && c < 0x80 {
			return false
		}
	}
	return len(cell) > 0 && cell[0] >= '0'
}

// isWhole is false for a row that Locust had not finished, even if a spreadsheet has since padded it.
func (h *locustHeader) isWhole(cells [][]byte, unterminated bool) bool {
	if len(cells) < h.knownWidth || unterminated && len(cells) == h.knownWidth && h.index[sizeColumn] != len(cells)-1 {
		return false
	}
	// The size is Locust's last total, and is not read.
	return !h.has(sizeColumn) || len(h.cell(cells, sizeColumn)) > 0
}

// isBlank knows how Locust, spreadsheets and data frames write that there is no value.
func isBlank(cell []byte) bool {
	return slices.ContainsFunc([]string{"", "N/A", "None", "#N/A", "NA", "NaN", "null", "-"}, func(blank string) bool {
		return bytes.EqualFold(cell, []byte(blank))
	})
}
