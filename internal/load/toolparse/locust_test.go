package toolparse

import (
	"encoding/csv"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"
)

const (
	historyHeader = "Timestamp,User Count,Type,Name,50%,99%,Total Request Count,Total Failure Count,Total Max Response Time,Total Average Content Size\n"
	historyStart  = 1_800_000_000
)

// row is a row under historyHeader.
type row struct{ second, users, requests, failures, max int }

func (r row) String() string {
	return fmt.Sprintf("%d,%d,,Aggregated,10,20,%d,%d,%d,3.0\n", historyStart+r.second, r.users, r.requests, r.failures, r.max)
}

func history(rows ...row) string {
	text := historyHeader
	for _, r := range rows {
		text += r.String()
	}
	return text
}

func readAfter(t require.TestingT, text string, skip time.Duration) Report {
	reports, err := ReadAfter("in", strings.NewReader(text), skip)
	require.NoError(t, err)
	require.Len(t, reports, 1)
	return reports[0]
}

func TestLocustLatenciesAreOverTheWindowOrAbsent(t *testing.T) {
	var aggregatedOnly string
	for line := range strings.Lines(sample(t, "locust/full-history.csv")) {
		if !strings.Contains(line, "GET") {
			aggregatedOnly += line
		}
	}
	rising := history(row{0, 1, 0, 0, 0}, row{1, 1, 5, 0, 30}, row{2, 1, 9, 0, 30}, row{3, 1, 12, 0, 40}, row{4, 1, 15, 0, 40})
	for name, c := range map[string]struct {
		text string
		skip time.Duration
		want map[string]float64
	}{
		"cumulative":              {sample(t, "locust/history.csv"), 0, map[string]float64{"p50": 14, "p90": 17, "p99": 20, "max": 77.83191599997963}},
		"other columns":           {sample(t, "locust/three-percentiles.csv"), 0, map[string]float64{"p50": 14, "p99": 19, "max": 33.04548099998783}},
		"rolling":                 {sample(t, "locust/full-history.csv"), 0, map[string]float64{"p50": 14, "max": 49.58356600002389}},
		"rolling, filtered":       {aggregatedOnly, 0, map[string]float64{"p50": 14, "max": 49.58356600002389}},
		"restart":                 {sample(t, "locust/counters-reset.csv"), 0, map[string]float64{"max": 76.68025500004205}},
		"slowest after the skip":  {rising, 2 * time.Second, map[string]float64{"max": 40}},
		"slowest before the skip": {rising, 3 * time.Second, map[string]float64{}},
		"no first rows":           {history(row{0, 1, 5, 0, 30}, row{1, 1, 9, 0, 30}), 0, map[string]float64{}},
		"skip to a restart":       {rising + history(row{9, 0, 0, 0, 0}, row{10, 1, 5, 0, 25}), 5 * time.Second, map[string]float64{"p50": 10, "p99": 20, "max": 25}},
	} {
		t.Run(name, func(t *testing.T) { assert.Equal(t, c.want, readAfter(t, c.text, c.skip).LatencyMS) })
	}
}

func TestLocustTimeline(t *testing.T) {
	first := history(row{0, 0, 0, 0, 0}, row{1, 2, 10, 1, 30}, row{2, 2, 20, 2, 30})
	second := history(row{30, 0, 0, 0, 0}, row{31, 2, 50, 5, 30})
	for name, c := range map[string]struct {
		text string
		skip time.Duration
		// requests, failures, duration_s, outage_s, unmeasured_s
		want [5]float64
	}{
		"two masters":         {first + second, 0, [5]float64{70, 7, 31, 0, 28}},
		"skip into the gap":   {first + second, 10 * time.Second, [5]float64{50, 5, 21, 0, 20}},
		"skip between rows":   {first + second, 500 * time.Millisecond, [5]float64{60, 6, 30, 0, 28}},
		"joined in a row":     {first + "1800000003,2,,Aggregated,10,20,3" + second, 0, [5]float64{70, 7, 31, 0, 28}},
		"joined after a cut":  {first + "1800000003,2,,Aggregated,10,20,3\n\ufeff" + second, 0, [5]float64{70, 7, 31, 0, 28}},
		"master with no rows": {first + historyHeader + second + historyHeader, 0, [5]float64{70, 7, 31, 0, 28}},
		"header within a run": {first + history(row{3, 2, 30, 2, 30}), 0, [5]float64{30, 2, 3, 0, 0}},
		"reset, caught up":    {first + row{3, 2, 25, 2, 12}.String(), 0, [5]float64{45, 4, 3, 0, 0}},
		"clock set back":      {first + row{1, 2, 30, 2, 30}.String() + row{3, 2, 40, 2, 30}.String(), 0, [5]float64{40, 2, 3, 0, 0}},
		"paused":              {first + row{62, 2, 20, 2, 30}.String(), 0, [5]float64{20, 2, 62, 0, 60}},
		"frozen, then errors": {history(row{0, 2, 0, 0, 0}, row{1, 2, 9, 0, 30}, row{2, 2, 9, 0, 30}, row{4, 2, 11, 2, 30}, row{5, 2, 20, 2, 30}), 0, [5]float64{20, 2, 5, 3, 0}},
		"no users":            {history(row{0, 0, 0, 0, 0}, row{1, 0, 0, 0, 0}, row{2, 0, 0, 0, 0}, row{3, 2, 9, 0, 30}), 0, [5]float64{9, 0, 3, 0, 2}},
	} {
		t.Run(name, func(t *testing.T) {
			assert.Subset(t, readAfter(t, c.text, c.skip).Metrics(), map[string]float64{
				"requests": c.want[0], "failures": c.want[1], "duration_s": c.want[2], "outage_s": c.want[3], "unmeasured_s": c.want[4],
			})
		})
	}
}

func TestSparseRowsShowNoOutage(t *testing.T) {
	report := readOne(t, history(row{0, 1, 0, 0, 0}, row{60, 1, 5, 0, 30}, row{120, 1, 9, 0, 30}))
	assert.Nil(t, report.Outage)
	assert.Equal(t, new(time.Duration(0)), report.Unmeasured)
}

const oldHistory = `"Type","Name","Timestamp","# requests","# failures","Median response time","Max response time","50%","99%","99.999","100%"
"None","Aggregated","1580000000",0,0,0,0,"N/A","N/A","N/A","N/A"
"GET","Aggregated","1580000002",3,0,11,35,11,35,35,35
"None","Aggregated","1580000002",40,4,12,35,13,35,35,35
`

func TestHistoryOfLocustBeforeVersion1(t *testing.T) {
	assert.Equal(t, Report{
		Tool: "locust", Requests: 40, Failures: 4, Duration: 2 * time.Second, LatencyMS: map[string]float64{"p50": 12, "max": 35},
	}, readOne(t, oldHistory))
}

func TestSameHistoryInOtherForms(t *testing.T) {
	original := sample(t, "locust/full-history.csv")
	rewrite := func(delimiter rune, change func(cells []string) []string) string {
		records, err := csv.NewReader(strings.NewReader(original)).ReadAll()
		require.NoError(t, err)
		var text strings.Builder
		writer := csv.NewWriter(&text)
		writer.Comma = delimiter
		for i := range records {
			records[i] = change(records[i])
		}
		require.NoError(t, writer.WriteAll(records))
		return text.String()
	}
	decimalCommas := func(cells []string) []string {
		for i := range cells {
			cells[i] = strings.ReplaceAll(cells[i], ".", ",")
		}
		return cells
	}
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(rewrite('\t', slices.Clone))
	require.NoError(t, err)
	for name, text := range map[string]string{
		"BOM":                   "\ufeff" + original,
		"CR CR LF":              strings.ReplaceAll(original, "\r", "\r\r"),
		"no last newline":       strings.TrimSpace(original),
		"UTF-16 with tabs":      utf16,
		"semicolons":            "sep=;\n" + rewrite(';', decimalCommas),
		"quoted decimal commas": rewrite(',', decimalCommas),
		"title and empty rows":  "Requests, by second\n\n" + strings.ReplaceAll(original, "\n", "\n,,,,,,\n\n"),
		"endpoints of no type":  strings.ReplaceAll(original, "GET", ""),
		"upper case":            strings.ToUpper(original),
		"percent format":        strings.Replace(original, "50%", "50.00%", 1),
		"reversed columns":      rewrite(',', func(cells []string) []string { slices.Reverse(cells); return cells }),
		"empty columns":         rewrite(',', func(cells []string) []string { return slices.Concat([]string{""}, cells, []string{"", ""}) }),
		"with its summary":      original + sample(t, "locust/not-a-history.csv"),
	} {
		t.Run(name, func(t *testing.T) {
			reports, err := Read("in", iotest.OneByteReader(strings.NewReader(text)))
			require.NoError(t, err)
			assert.Equal(t, []Report{readOne(t, original)}, reports)
		})
	}
}

func TestHalfWrittenRowIsNeverMisread(t *testing.T) {
	start := history(row{0, 1, 0, 0, 0}, row{1, 1, 500, 120, 300})
	last, next := row{2, 1, 1000, 130, 400}.String(), history(row{9, 0, 0, 0, 0}, row{10, 1, 5, 0, 30})
	for end := range len(last) {
		for _, rest := range []string{"", "\n", next, "\n" + next} {
			either := []Report{readOne(t, start+rest), readOne(t, start+last+rest)}
			require.Contains(t, either, readOne(t, start+last[:end]+rest), "cut after %q", last[:end])
		}
	}
}

func TestLocustRejections(t *testing.T) {
	good := history(row{0, 1, 0, 0, 0}, row{10, 1, 50, 5, 30})
	edit := func(old, text string) string { return strings.Replace(good, old, text, 1) }
	for name, c := range map[string]struct {
		text, want string
		skip       time.Duration
	}{
		"no rows":          {text: historyHeader, want: "in:1: the history has no whole row named Aggregated"},
		"one row":          {text: history(row{0, 1, 5, 0, 30}), want: "in:2: the history covers no time"},
		"no requests":      {text: history(row{0, 1, 0, 0, 0}, row{1, 1, 0, 0, 0}), want: "in:3: in the 1s up to this row no request ended"},
		"all skipped":      {text: good, skip: 10 * time.Second, want: "in:3: the skip of 10s leaves no two rows"},
		"no failures":      {text: edit("Total Failure Count", "Other"), want: `in:1: this Locust history has no column "Total Failure Count"`},
		"column twice":     {text: edit("50%", "timestamp"), want: `in:1: this Locust history has the column "Timestamp" twice`},
		"date":             {text: edit("1800000010", "01/02/2027 08:00"), want: `in:3: Timestamp is "01/02/2027 08:00"`},
		"rounded time":     {text: edit("1800000010", "1.80E+09"), want: `in:3: Timestamp is "1.80E+09"`},
		"word for a count": {text: edit(",50,", ",many,"), want: `in:3: Total Request Count is "many"`},
		"bare comma":       {text: edit("30,3.0", "30,5,3,0"), want: "in:3: the cells of the row do not line up"},
		"other delimiter":  {text: good + strings.ReplaceAll(row{11, 1, 60, 5, 30}.String(), ",", ";"), want: "in:4: the cells of the row do not line up"},
		"cut in the midst": {text: edit(",0,0,0,3.0", ",0"), want: "in:2: the row is cut short"},
		"damaged name":     {text: edit("Aggregated", "Aggregated."), want: "in:2: the row has no type and no Aggregated row follows it"},
		"Windows line":     {text: strings.ReplaceAll(edit(",50,", ",4,"), "\n", "\r\r\n"), want: "in:3: the row has 5 failures of 4 requests"},
		"failures outrun":  {text: good + row{11, 1, 51, 9, 30}.String(), want: "in:4: since line 3 there are 4 more failures, but only 1"},
		"newest first":     {text: history(row{1, 1, 50, 5, 30}, row{0, 1, 0, 0, 0}), want: "in:3: the row is 1s older than line 2"},
		"twice":            {text: good + good, want: "in:5: the row is 10s older than line 3"},
		"unclear restart":  {text: good + history(row{90, 1, 70, 5, 30}), want: "in:5: after a header and a gap of 1m20s"},
		"old summary":      {text: `"Method","Name","# requests","# failures"` + "\n", want: "in:1: this is Locust's summary file"},
		"failures file":    {text: "Method,Name,Error,Occurrences\n", want: "in:1: this is Locust's list of failures"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := ReadAfter("in", strings.NewReader(c.text), c.skip)
			assert.ErrorContains(t, err, c.want)
		})
	}
}

func TestWindowOverRestartsCountsWhatHappenedInIt(t *testing.T) {
	type second struct{ requests, failures, unmeasured, slowest int }
	rapid.Check(t, func(t *rapid.T) {
		var text string
		var truth []second // truth[i] ends at second i+1
		for master := range rapid.IntRange(1, 4).Draw(t, "masters") {
			if master > 0 {
				truth = append(truth, slices.Repeat([]second{{unmeasured: 1}}, rapid.IntRange(1, 20).Draw(t, "gap"))...)
			}
			total := row{second: len(truth)}
			text += history(total)
			for range rapid.IntRange(1, 20).Draw(t, "seconds") {
				var s second
				s.requests = rapid.IntRange(0, 50).Draw(t, "requests")
				s.failures = rapid.IntRange(0, s.requests).Draw(t, "failures")
				s.slowest = min(s.requests, 1) * rapid.IntRange(1, 500).Draw(t, "slowest")
				if s.requests < total.requests && rapid.IntRange(0, 9).Draw(t, "reset") == 9 {
					total = row{}
				}
				truth = append(truth, s)
				total = row{len(truth), 5, total.requests + s.requests, total.failures + s.failures, max(total.max, s.slowest)}
				text += total.String()
			}
		}
		skip := rapid.IntRange(0, len(truth)-1).Draw(t, "skip")
		var want second
		for _, s := range truth[skip:] {
			want = second{want.requests + s.requests, want.failures + s.failures, want.unmeasured + s.unmeasured, max(want.slowest, s.slowest)}
		}

		reports, err := ReadAfter("in", strings.NewReader(text), time.Duration(skip)*time.Second)
		if want.requests == 0 {
			require.ErrorIs(t, err, ErrNoRequests)
			return
		}
		require.NoError(t, err)
		metrics := reports[0].Metrics()
		assert.Subset(t, metrics, map[string]float64{
			"requests": float64(want.requests), "failures": float64(want.failures),
			"duration_s": float64(len(truth) - skip), "unmeasured_s": float64(want.unmeasured),
		})
		if slowest, given := metrics["latency_max_ms"]; given || skip == 0 {
			assert.EqualValues(t, want.slowest, slowest)
		}
	})
}

// fullHistory has a row for each of so many endpoints in each second.
func fullHistory(seconds, endpoints int) string {
	var text strings.Builder
	text.WriteString(historyHeader)
	for second := range seconds {
		text.WriteString(strings.Repeat(fmt.Sprintf("%d,5,GET,\"/items, \"\"all\"\"\",10,20,%d,0,30.25,3.0\n", historyStart+second, second), endpoints))
		text.WriteString(row{second, 5, second * endpoints, 0, 30}.String())
	}
	return text.String()
}

func TestRowsAllocateNothing(t *testing.T) {
	allocations := func(seconds, endpoints int) float64 {
		text := fullHistory(seconds, endpoints)
		return testing.AllocsPerRun(1, func() { readOne(t, text) })
	}
	assert.Less(t, allocations(2000, 5)-allocations(20, 1), 1000.0, "for 11,960 more rows")
}

func BenchmarkFullHistory(b *testing.B) {
	input := strings.NewReader(fullHistory(600, 50))
	b.SetBytes(input.Size())
	for b.Loop() {
		_, err := Read("in", io.NewSectionReader(input, 0, input.Size()))
		require.NoError(b, err)
	}
}

func FuzzLocust(f *testing.F) {
	joined := history(row{0, 0, 0, 0, 0}, row{1, 2, 10, 1, 30}, row{2, 2, 12, 3, 40}) + history(row{30, 0, 0, 0, 0}, row{31, 2, 50, 5, 30})
	fuzzReader(f, oldHistory, joined, fullHistory(3, 1), strings.NewReplacer(",", ";", ".", ",").Replace(joined))
}
