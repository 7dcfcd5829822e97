package toolparse

import (
	"bytes"
	"cmp"
	"errors"
	"math"
	"regexp"
	"slices"
	"time"
)

const locustTool = "locust"

var strayAggregatedRow = regexp.MustCompile(`(?i)[,;\t]"?Aggregated"?[,;\t]`)

// locustParser finds the Aggregated rows of Locust's histories in a stream of
// raw lines. The rows carry running totals, so no other line can change a count.
type locustParser struct {
	timeline locustTimeline
	// summary is the first _stats.csv in the input, which matters if there is no report.
	summary *fault

	start       int           // the line of the first header
	header      *locustHeader // nil outside a history
	afterHeader bool
	style       numberStyle
	cells       [][]byte
	// cutRow is forgiven if its history has no later row.
	cutRow *fault
	// untyped is an endpoint with no type if an Aggregated row of the same second follows it.
	untyped struct {
		line      int
		timestamp []byte
	}
}

// readLine says whether the line is part of a history.
func (p *locustParser) readLine(line int, text []byte, unterminated bool) (taken bool, _ *fault) {
	if p.header != nil {
		// Joining files puts a header right behind a half-written row.
		if row, joined := bytes.CutSuffix(text, p.header.text); joined {
			_, fault := p.readRow(line, bytes.TrimSuffix(row, []byte("\ufeff")), true)
			p.enter(line, p.header)
			return true, fault
		}
		if taken, fault := p.readRow(line, text, unterminated); taken {
			return true, fault
		}
	}
	switch header, err := parseLocustHeader(text); {
	case errors.Is(err, errLocustSummary):
		p.header = nil
		if p.summary == nil {
			p.summary = &fault{line, err}
		}
	case err != nil && unterminated && p.start != 0: // The last history ends in its header.
	case err != nil:
		return true, &fault{line, err}
	case header != nil:
		p.enter(line, header)
	case p.header != nil && strayAggregatedRow.Match(text):
		return true, misfitRow(line)
	default:
		return false, nil
	}
	return true, nil
}

func (p *locustParser) enter(line int, header *locustHeader) {
	if p.start == 0 {
		p.start = line
	}
	p.header, p.afterHeader, p.style = header, true, numberStyle{}
	p.cutRow, p.untyped.line = nil, 0
	// Up to Locust 1.1, which had this column, percentiles were always rolling.
	p.timeline.rolling = p.timeline.rolling || header.has(p99999Column)
}

func (p *locustParser) readRow(line int, text []byte, unterminated bool) (taken bool, _ *fault) {
	h := p.header
	if h.isPlainEndpoint(text) {
		p.timeline.rolling = true
		return true, nil
	}
	p.cells = splitCells(p.cells[:0], text, h.delimiter, h.keyWidth())
	if !h.isAggregated(p.cells) {
		return p.noteOtherRow(line), nil
	}
	if p.untyped.line != 0 {
		if !bytes.Equal(p.untyped.timestamp, h.cell(p.cells, timestampColumn)) {
			return true, faultAt(p.untyped.line, "the row has no type and no Aggregated row follows it in its second, so its name may be damaged; correct it or remove the row")
		}
		p.timeline.rolling, p.untyped.line = true, 0
	}
	if p.cutRow != nil {
		return true, p.cutRow
	}
	p.cells = splitCells(p.cells[:0], text, h.delimiter, math.MaxInt)
	if !h.isWhole(p.cells, unterminated) {
		p.cutRow = faultAt(line, "the row is cut short, but is not the last of its history; remove it")
		return true, nil
	}
	if slices.ContainsFunc(p.cells[min(h.width, len(p.cells)):], func(cell []byte) bool { return len(cell) > 0 }) {
		return true, misfitRow(line)
	}
	row, fault := parseLocustRow(line, p.cells, h, &p.style)
	if fault != nil {
		return true, fault
	}
	row.afterHeader, p.afterHeader = p.afterHeader, false
	return true, p.timeline.add(row)
}

// noteOtherRow says whether the cells are those of an endpoint, which only a full history has.
func (p *locustParser) noteOtherRow(line int) bool {
	switch h := p.header; {
	case !h.isRow(p.cells):
		return false
	case !isBlank(h.cell(p.cells, typeColumn)):
		p.timeline.rolling = true
	case p.untyped.line == 0:
		p.untyped.line, p.untyped.timestamp = line, append(p.untyped.timestamp[:0], h.cell(p.cells, timestampColumn)...)
	}
	return true
}

func misfitRow(line int) *fault {
	return faultAt(line, "the cells of the row do not line up with the header above it; give each history with its own header, and quote any decimal comma")
}

// finish returns the one report of all histories, if there were any, once the input has ended.
func (p *locustParser) finish() ([]placedReport, *fault) {
	if p.start == 0 {
		return nil, nil
	}
	report, fault := p.timeline.finish(p.start)
	return []placedReport{{p.start, report}}, fault
}

// maxTimestamp is short enough to fit a time.Duration as seconds.
const maxTimestamp = 9e9

// locustRow is an Aggregated row. Its counts and latencies run from Locust's last restart.
type locustRow struct {
	line               int
	at                 time.Duration // since 1970
	afterHeader        bool
	users              int64 // negative if the history does not tell
	requests, failures int64
	// The latencies are NaN where the row has none. The percentiles may be over the last few seconds only.
	median, max, p50, p90, p99, p100 float64
}

// parseLocustRow reads a whole Aggregated row.
func parseLocustRow(line int, cells [][]byte, h *locustHeader, style *numberStyle) (locustRow, *fault) {
	for _, cell := range cells {
		style.learn(cell)
	}
	var first *fault
	check := func(column locustColumn, err error) {
		if err != nil {
			first = cmp.Or(first, faultAt(line, "%s is %.40q, which %w", locustColumnNames[column][0], h.cell(cells, column), err))
		}
	}
	count := func(column locustColumn) int64 {
		if !h.has(column) {
			return -1
		}
		value, err := style.count(string(h.cell(cells, column)))
		check(column, err)
		return value
	}
	latency := func(column locustColumn) float64 {
		if isBlank(h.cell(cells, column)) {
			return math.NaN()
		}
		value, err := style.number(string(h.cell(cells, column)))
		check(column, err)
		return value
	}

	timestamp := count(timestampColumn)
	if first != nil || timestamp > maxTimestamp {
		return locustRow{}, faultAt(line, "Timestamp is %.40q, not the whole seconds since 1970 that Locust wrote; save the column as plain numbers", h.cell(cells, timestampColumn))
	}
	row := locustRow{
		line: line, at: time.Duration(timestamp) * time.Second,
		users: count(usersColumn), requests: count(requestsColumn), failures: count(failuresColumn),
		median: latency(medianColumn), max: latency(maxColumn),
		p50: latency(p50Column), p90: latency(p90Column), p99: latency(p99Column), p100: latency(p100Column),
	}
	if first == nil && row.failures > row.requests {
		first = faultAt(line, "the row has %d failures of %d requests; give the file that Locust wrote", row.failures, row.requests)
	}
	return row, first
}

// restartedSince also sees a restart after which the counts have caught up, by the fall of the slowest response.
func (r locustRow) restartedSince(previous locustRow) bool {
	return r.requests < previous.requests || r.failures < previous.failures || clearlyBelow(r.max, previous.max)
}

// hasRollingPercentiles is true if the percentiles cannot be over the same requests as the totals.
func (r locustRow) hasRollingPercentiles() bool {
	return clearlyBelow(r.p50, r.median) || clearlyBelow(r.p100, r.max)
}

// clearlyBelow allows for Locust's rounding of latencies to two digits. It is false for NaN.
func clearlyBelow(a, b float64) bool { return a < 0.9*b-1 }
