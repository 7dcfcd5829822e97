// Package outputjson reads and writes the file that Ray's release tooling calls
// TEST_OUTPUT_JSON.
package outputjson

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/base/text"
	"github.com/longhaul-tests/longhaul/internal/base/yamlfile"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// Variable names the file.
const Variable = "TEST_OUTPUT_JSON"

// MaxSize keeps a step's metrics small enough for a workflow history.
const MaxSize = 128 << 10

const perfKey = "perf_metrics"

// notFinite matches strings too, so that a NaN inside one is left alone.
var notFinite = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|-?Infinity|NaN`)

// WithNulls replaces the NaN and Infinity that Python writes, which are not JSON.
func WithNulls(content []byte) []byte {
	return notFinite.ReplaceAllFunc(content, func(match []byte) []byte {
		if match[0] == '"' {
			return match
		}
		return []byte("null")
	})
}

// pastLimit is an output that may be right, but is more than longhaul takes.
type pastLimit struct{ error }

// Verdict gives an error of Read or Parse its exit code. Details travel with it.
func Verdict(err error, details ...any) error {
	if _, ours := errors.AsType[pastLimit](err); ours {
		return verdict.OfTest(err.Error(), details...)
	}
	return verdict.New(result.ExitStepFailed, err.Error(), details...)
}

// Read is Parse for the last output of a script. If that reports a failure, the
// metrics come with an error. Ray's own scripts write success as 0 or 1, or as text.
func Read(name string, content []byte) (step.Output, error) {
	out, err := Parse(name, content)
	if success := strings.ToLower(fmt.Sprint(out.Metrics["success"])); err == nil && (success == "false" || success == "0") {
		err = fmt.Errorf(`%s has "success": %s`, name, success)
	}
	return out, err
}

// Parse takes a JSON object as metrics, and its perf_metrics as such. Python's
// NaN and Infinity become null, on which no gate passes.
func Parse(name string, content []byte) (step.Output, error) {
	if len(content) > MaxSize {
		return step.Output{}, pastLimit{fmt.Errorf("%s is larger than %d KiB", name, MaxSize>>10)}
	}
	// A stray byte in a note is no reason to lose the metrics of a long run.
	content = WithNulls(bytes.ToValidUTF8(text.Decode(content), []byte("\ufffd")))
	var out step.Output
	err := json.Unmarshal(content, &out.Metrics)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return step.Output{}, fmt.Errorf("%s is not JSON, on line %d: %w", name, text.LineAt(content, int(syntax.Offset)-1), err)
	} else if out.Metrics == nil {
		return step.Output{}, fmt.Errorf("%s must be a JSON object of metrics", name)
	} else if misfit, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return step.Output{}, fmt.Errorf("%s, on line %d: the %.40s is too large", name, text.LineAt(content, int(misfit.Offset)-1), misfit.Value)
	}
	// Of a metric that is given twice, the decoder has kept one without a word.
	if roots, problems := yamlfile.Parse(string(content)); len(problems) > 0 {
		err := fmt.Errorf("%s, on line %d: %s", name, problems[0].Line, problems[0].Message)
		if len(roots) == 0 { // It is valid JSON, so it is too deep.
			err = pastLimit{err}
		}
		return step.Output{}, err
	}

	entries, isList := out.Metrics[perfKey].([]any)
	if !isList && out.Metrics[perfKey] != nil {
		return out, fmt.Errorf("%s: %s must be a list", name, perfKey)
	}
	delete(out.Metrics, perfKey)
	for i, entry := range entries {
		fields, _ := entry.(map[string]any)
		metricName, _ := fields["perf_metric_name"].(string)
		value, isNumber := fields["perf_metric_value"].(float64)
		typeName, _ := fields["perf_metric_type"].(string)
		perfType := result.PerfType(typeName)
		if metricName == "" || !isNumber || !slices.Contains([]result.PerfType{result.Throughput, result.Latency, result.Cost}, perfType) {
			return out, fmt.Errorf("%s: entry %d of %s needs a perf_metric_name, a finite perf_metric_value "+
				"and a perf_metric_type of THROUGHPUT, LATENCY or COST", name, i+1, perfKey)
		}
		out.PerfMetrics = append(out.PerfMetrics, result.PerfMetric{Name: metricName, Value: value, Type: perfType})
	}
	return out, nil
}

// Flatten gives the file for a run: each metric as STEP_METRIC, those of commands,
// jobs and actors also under their own keys, and perf_metrics.
func Flatten(record result.Record) map[string]any {
	flat := map[string]any{}
	for _, s := range record.Steps {
		if s.Traits().NamesMetrics {
			maps.Copy(flat, s.Metrics)
		}
	}
	for _, s := range record.Steps {
		for name, value := range s.Metrics {
			flat[s.ID+"_"+name] = value
		}
	}
	perf := slices.Clone(record.PerfMetrics)
	for i := range perf {
		if perf[i].Type == result.Cost { // Ray's tooling knows no other type that is better lower.
			perf[i].Type = result.Latency
		}
	}
	flat[perfKey] = perf
	flat["longhaul_id"], flat["longhaul_status"], flat["longhaul_reason"] = record.ID, record.Status, record.Reason
	return flat
}
