package compare

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/text"
	"github.com/longhaul-tests/longhaul/internal/base/yamlfile"
	"github.com/longhaul-tests/longhaul/internal/metrics/outputjson"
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

// worse is 1 if a higher value is worse, -1 if a lower one is, and 0 for an unknown type. Figures with
// the same direction can be compared, since a COST is a LATENCY in a file for Ray's tooling.
func worse(t result.PerfType) int {
	switch t {
	case result.Throughput:
		return -1
	case result.Latency, result.Cost:
		return 1
	default:
		return 0
	}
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
		case reported && worse(metric.Type) != worse(f.Type):
			f.Flaw = fmt.Sprintf("it is given both as %s and as %s", max(metric.Type, f.Type), min(metric.Type, f.Type))
		}
		f.PerfMetric, reported, values = metric, true, append(values, metric.Value)
	}
	slices.Sort(values)
	if reported && worse(f.Type) > 0 {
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

// maxFileSize is far above any result, and keeps a wrong path from filling the memory.
const maxFileSize = 64 << 20

// errNoResult is for JSON of another kind, which a folder may hold beside its results.
var errNoResult = errors.New("there are no perf_metrics: it is neither longhaul's result.json nor a result file of Ray's")

// ReadFile reads a result.json, or a result file of Ray's release tests.
func ReadFile(path string) (Run, error) {
	f, err := os.Open(path)
	if err != nil {
		return Run{}, err
	}
	defer func() { _ = f.Close() }()
	content, err := io.ReadAll(io.LimitReader(f, maxFileSize+1))
	if err != nil {
		return Run{}, err
	} else if len(content) > maxFileSize {
		return Run{}, fmt.Errorf("%s: a result is at most %d MiB", path, maxFileSize>>20)
	}
	return parse(path, content)
}

// spacedTime matches a record's time with a space for the T, which RFC 3339 allows and Go does not.
var spacedTime = regexp.MustCompile(`("(?:\w+_at|at|due|until)"\s*:\s*"\d{4}-\d\d-\d\d) (\d\d:)`)

func parse(name string, content []byte) (Run, error) {
	content = spacedTime.ReplaceAll(outputjson.WithNulls(text.Decode(content)), []byte("${1}T$2"))
	failAt := func(offset int, err error) (Run, error) {
		return Run{}, fmt.Errorf("%s:%d: %w", name, text.LineAt(content, offset), err)
	}
	var fields map[string]json.RawMessage
	err := json.Unmarshal(content, &fields)
	switch syntax, isSyntax := errors.AsType[*json.SyntaxError](err); {
	case len(bytes.TrimSpace(content)) == 0:
		return failAt(0, errors.New("the file is empty"))
	case isSyntax:
		return failAt(int(syntax.Offset)-1, fmt.Errorf("not valid JSON: %w", err))
	case fields["perf_metrics"] == nil:
		return failAt(0, errNoResult)
	}
	// Of a key that is given twice, the decoder has kept one without a word. A file
	// that is too large for this check has no roots.
	if roots, problems := yamlfile.Parse(string(content)); len(roots) > 0 && len(problems) > 0 {
		return Run{}, problems[0].In(name)
	}

	var file struct {
		result.Record
		PerfMetrics []json.RawMessage `json:"perf_metrics"`
	}
	// Ray's files have keys of their own, which may be spelled as ours are.
	if json.Unmarshal(fields["perf_metrics"], &file.PerfMetrics) != nil {
		return failAt(bytes.Index(content, []byte(`"perf_metrics"`)), errors.New("perf_metrics must be a list"))
	} else if fields["schema"] != nil && fields["test"] != nil {
		err = json.Unmarshal(content, &file)
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return failAt(int(wrong.Offset)-1, fmt.Errorf("%s cannot be a JSON %s", strings.TrimPrefix(wrong.Field, "Record."), wrong.Value))
	} else if wrong, ok := errors.AsType[*time.ParseError](err); ok {
		return failAt(bytes.Index(content, []byte(wrong.Value)), fmt.Errorf("%q is not a time in the form of RFC 3339", wrong.Value))
	} else if err != nil {
		return failAt(0, err)
	} else if file.Schema > result.Schema {
		return failAt(0, fmt.Errorf("it has the schema %d: read it with a newer longhaul", file.Schema))
	}
	run := Run{Name: name, Record: file.Record}
	for _, entry := range file.PerfMetrics {
		metric, err := parseMetric(entry)
		if err != nil {
			list := bytes.Index(content, fields["perf_metrics"])
			return failAt(list+bytes.Index(content[list:], entry), err)
		}
		run.PerfMetrics = append(run.PerfMetrics, metric)
	}
	return run, nil
}

// parseMetric gives NaN for a value that is null or absent.
func parseMetric(entry json.RawMessage) (result.PerfMetric, error) {
	var fields struct {
		Name  string          `json:"perf_metric_name"`
		Type  string          `json:"perf_metric_type"`
		Value json.RawMessage `json:"perf_metric_value"`
	}
	if json.Unmarshal(entry, &fields) != nil || strings.TrimSpace(fields.Name) == "" {
		return result.PerfMetric{}, errors.New("each entry of perf_metrics is an object with a perf_metric_name, a perf_metric_type and a perf_metric_value")
	}
	metric := result.PerfMetric{Name: strings.TrimSpace(fields.Name), Type: result.PerfType(strings.ToUpper(strings.TrimSpace(fields.Type))), Value: math.NaN()}
	if worse(metric.Type) == 0 {
		return metric, fmt.Errorf("the perf_metric_type of %s must be THROUGHPUT, LATENCY or COST, not %q", metric.Name, fields.Type)
	}
	if text := strings.Trim(string(fields.Value), `" `); text != "" && text != "null" {
		var err error
		if metric.Value, err = strconv.ParseFloat(text, 64); errors.Is(err, strconv.ErrSyntax) {
			return metric, fmt.Errorf("the perf_metric_value of %s must be a number, not %.40s", metric.Name, fields.Value)
		}
	}
	return metric, nil
}
