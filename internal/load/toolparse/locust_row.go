package toolparse

import (
	"cmp"
	"math"
	"time"
)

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
