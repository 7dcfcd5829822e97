package compare

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/result"
)

// Run is a record or, with only PerfMetrics, a result file of Ray's.
type Run struct {
	// Name is the run's id, or the file's path.
	Name string
	result.Record
}

// RunOf names a record by its id.
func RunOf(record result.Record) Run { return Run{Name: record.ID, Record: record} }

// Figure is what a run says of a metric.
type Figure struct {
	result.PerfMetric
	// Count is how many different values the run gave. Value is the worst.
	Count int
	// Flaw says why the figure is no measurement.
	Flaw string
}

// Usable says whether the figure can be compared.
func (f Figure) Usable() bool { return f.Flaw == "" }

// Figure says whether the run reported a metric, and what.
func (r Run) Figure(name string) (f Figure, reported bool) {
	var values []float64
	for _, metric := range r.PerfMetrics {
		if metric.Name != name {
			continue
		}
		switch {
		case math.IsNaN(metric.Value) || math.IsInf(metric.Value, 0):
			f.Flaw = "its value is not a finite number"
		case metric.Value < 0:
			f.Flaw = fmt.Sprintf("its value, %v, is negative", metric.Value)
		case reported && metric.Type != f.Type:
			f.Flaw = "it is given both as THROUGHPUT and as LATENCY"
		}
		f.PerfMetric, reported, values = metric, true, append(values, metric.Value)
	}
	slices.Sort(values)
	if reported && f.Type == result.Latency {
		f.Value = values[len(values)-1]
	} else if reported {
		f.Value = values[0]
	}
	f.Count = len(slices.Compact(values))
	return f, reported
}

// Release names the version that a record is of: by its params under test, or else by its Ray.
func Release(record result.Record) string {
	var parts []string
	versions := record.Versions()
	for _, name := range record.UnderTest {
		if version, ok := versions[name]; ok {
			parts = append(parts, version)
		}
	}
	if len(parts) == 0 {
		return record.Environment["ray_version"]
	}
	return strings.Join(parts, " ")
}

// DifferingParams lists the params in which two runs differ, other than those that are left out.
func DifferingParams(a, b map[string]any, leftOut ...string) (names []string) {
	for _, name := range slices.Concat(slices.Collect(maps.Keys(a)), slices.Collect(maps.Keys(b))) {
		// As JSON, 5 and 5.0 are equal.
		x, _ := json.Marshal(a[name])
		y, _ := json.Marshal(b[name])
		if !bytes.Equal(x, y) && !slices.Contains(leftOut, name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// difference says what makes the figures of a run unlike those of `like`, or gives "".
func difference(run, like result.Record) string {
	switch params := DifferingParams(run.Params, like.Params, slices.Concat(run.UnderTest, like.UnderTest)...); {
	case run.Test != like.Test:
		return "is of the test " + run.Test
	case run.Size != like.Size:
		return fmt.Sprintf("has the size %q", run.Size)
	case len(params) > 0:
		return "differs in " + strings.Join(params, ", ")
	default:
		return ""
	}
}

// isRegular says whether a record is of a test that ran for its own sake and has ended.
func isRegular(record result.Record) bool {
	return record.Kind == "" && record.Status != result.Running && record.Labels[protocol.BisectLabel] == ""
}
