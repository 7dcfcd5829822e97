package toolparse

import (
	"fmt"
	"io"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestTooManyReportsOrColumnsAreRefused(t *testing.T) {
	_, err := read(strings.Repeat("1 requests in 1.00s, 1B read\nRequests/sec: 1.00\n", maxReports+1))
	assert.EqualError(t, err, "in:20002: the input has more than 10000 reports; split it")
	_, err = read(strings.TrimSpace(historyHeader) + strings.Repeat(",", maxColumns))
	assert.ErrorContains(t, err, "in:1: this Locust history has more than 16384 columns")
}

func TestMemoryDoesNotGrowWithAHistory(t *testing.T) {
	held := func() uint64 {
		var memory runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&memory)
		return memory.HeapAlloc
	}
	const seconds = 20_000
	var early, late uint64
	input, output := io.Pipe()
	go func() {
		_, _ = io.WriteString(output, historyHeader)
		for second := range seconds + 1 {
			if _, _ = fmt.Fprint(output, row{second, 5, second * 10, 0, 30}); second == seconds/10 {
				early = held()
			}
		}
		late = held()
		_ = output.Close()
	}()
	reports, err := Read("in", input)
	require.NoError(t, err)
	assert.EqualValues(t, seconds*10, reports[0].Requests)
	assert.Less(t, late, early+seconds*4, "less than a word for each row")
}

func TestTheShortCutTakesOnlyEndpointRows(t *testing.T) {
	header, err := parseLocustHeader([]byte(strings.TrimSpace(historyHeader)))
	require.NoError(t, err)
	require.True(t, header.isPlainEndpoint([]byte(`1800000000,5,GET,"/a, b",1`)))
	cell := func(usual string) *rapid.Generator[string] {
		return rapid.OneOf(rapid.Just(usual), rapid.SampledFrom([]string{"", " ", `""`, `" "`, `"`, "None", "na", "-", "Aggregated", "7", "\u00a0"}))
	}
	rapid.Check(t, func(t *rapid.T) {
		for range 50 {
			var cells []string
			for _, usual := range []string{"1800000000", "5", "GET", "/a", "1"} {
				cells = append(cells, cell(usual).Draw(t, usual))
			}
			if line := []byte(strings.Join(cells, ",")); header.isPlainEndpoint(line) {
				split := splitCells(nil, line, ',', header.keyWidth())
				require.True(t, header.isRow(split) && !isBlank(header.cell(split, typeColumn)), "%s", line)
			}
		}
	})
}
