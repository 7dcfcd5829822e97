package toolparse

import "bytes"

// splitCells appends at most limit cells of a CSV line to cells, without the
// spaces and quotes around them. They share the line's memory, so a doubled
// quote stays doubled. A quote that never closes runs to the end of the line.
func splitCells(cells [][]byte, line []byte, delimiter byte, limit int) [][]byte {
	for more := true; more && len(cells) < limit; {
		for len(line) > 0 && line[0] == ' ' {
			line = line[1:]
		}
		quoted := quotedLength(line)
		cell := line
		end := bytes.IndexByte(line[quoted:], delimiter)
		more = end >= 0
		if more {
			cell, line = line[:quoted+end], line[quoted+end+1:]
		}
		cell = bytes.TrimSpace(cell)
		if quoted > 0 {
			cell = bytes.TrimSpace(bytes.TrimSuffix(cell[1:], []byte(`"`)))
		}
		cells = append(cells, cell)
	}
	return cells
}

// quotedLength is the length of the quoted text that starts the line, or 0.
func quotedLength(line []byte) int {
	length := 0
	for length < len(line) && line[length] == '"' {
		end := bytes.IndexByte(line[length+1:], '"')
		if end < 0 {
			return len(line)
		}
		length += end + 2
	}
	return length
}
