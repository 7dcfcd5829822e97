package child

import (
	"cmp"
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"go.temporal.io/sdk/workflow"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
	"github.com/longhaul-tests/longhaul/workflows"
)

// Step runs one step, given by its config, such as a [step.Load]. It is [Steps] with
// one step, so a cluster that it needs lasts only that long. [Open] gives one that lasts.
func Step(ctx workflow.Context, config any, options Options) (result.Step, error) {
	record, err := Steps(ctx, []any{config}, options)
	if len(record.Steps) == 0 {
		return result.Step{Status: record.Status, Reason: record.Reason}, err
	}
	return record.Steps[0], err
}

// Steps runs steps in order, as a test that has only those: they are checked, saved and
// cleaned up like any others, and their ids are their kinds. A field that is zero takes
// its default. A [step.Path] cannot be used, since a workflow has no files to ship.
func Steps(ctx workflow.Context, configs []any, options Options) (result.Record, error) {
	// It ranges over maps only to build others, which are encoded with their keys sorted.
	//workflowcheck:ignore
	req, err := requestOf(configs, options.Kinds)
	if err != nil {
		return ended(ctx, options.ID, req, err), err
	}
	return run(ctx, protocol.TestWorkflow, req, options)
}

func requestOf(configs []any, own []step.Kind) (protocol.Request, error) {
	req := protocol.Request{Test: "steps"}
	kinds, err := workflows.Kinds(own...)
	if err != nil {
		return req, verdict.New(result.ExitUsage, err.Error())
	}
	// Each step has a line of its own, so an error's line is the step's number.
	var names, lines []string
	for _, config := range configs {
		kind, line, err := lineOf(config, kinds)
		if err != nil {
			return req, err
		}
		names, lines = append(names, kind), append(lines, line)
	}
	req.Source = `{"steps": [` + strings.Join(lines, ",\n") + "]}"
	if len(names) == 1 {
		req.Test = names[0]
	}
	return req, nil
}

// lineOf gives a step as a test file would have it.
func lineOf(config any, kinds *step.Registry) (kind, line string, err error) {
	if kind, err = kindOf(config, kinds); err != nil {
		return "", "", err
	}
	encoded, err := json.Marshal(map[string]any{kind: written(reflect.ValueOf(config))})
	if err != nil {
		return "", "", verdict.Newf(result.ExitUsage, "the config of %s cannot be written as JSON: %v", kind, err)
	}
	return kind, notInYAML.ReplaceAllStringFunc(string(encoded), escape), nil
}

// notInYAML finds the characters that JSON leaves as they are, and YAML takes only escaped.
var notInYAML = regexp.MustCompile(`[\x7f-\x9f\x{feff}\x{fffe}\x{ffff}]`)

func escape(character string) string { return fmt.Sprintf(`\u%04x`, []rune(character)[0]) }

func kindOf(config any, kinds *step.Registry) (string, error) {
	var found []string
	for _, kind := range kinds.Kinds() {
		if t := reflect.TypeOf(kind.NewConfig()); reflect.TypeOf(config) == t.Elem() || reflect.TypeOf(config) == t {
			found = append(found, kind.Name())
		}
	}
	switch len(found) {
	case 0:
		return "", verdict.Newf(result.ExitUsage, "%T is the config of no kind of step: add its kind to Options.Kinds", config)
	case 1:
		return found[0], nil
	default:
		return "", verdict.Newf(result.ExitUsage, "%T is the config of %s: leave all but one out of Options.Kinds", config, strings.Join(found, " and "))
	}
}

// written gives a value as a test file would have it: without the fields that are
// zero, which would count as given, and with each ${{ as mere text.
func written(v reflect.Value) any {
	if v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface {
		if v.IsNil() {
			return nil
		}
		return written(v.Elem())
	}
	switch value := v.Interface().(type) {
	case encoding.TextMarshaler:
		return value
	case step.Header:
		if value.Next != nil {
			return written(reflect.ValueOf(value.Values()))
		}
	case step.Fault:
		if value.Own != nil {
			return map[string]any{value.Own.Name: value.Own.Config}
		}
	case step.Check:
		if value.Status != 0 {
			value.Statuses = append(step.Statuses{strconv.Itoa(value.Status)}, value.Statuses...)
			v = reflect.ValueOf(value)
		}
	}
	fields := map[string]any{}
	switch v.Kind() {
	case reflect.String:
		if strings.Contains(v.String(), "${{") {
			return "${{ " + strconv.Quote(v.String()) + " }}"
		}
	case reflect.Slice:
		items := make([]any, v.Len())
		for i := range items {
			items[i] = written(v.Index(i))
		}
		return items
	case reflect.Map:
		for key, value := range v.Seq2() { //workflowcheck:ignore JSON sorts the keys.
			fields[key.String()] = written(value)
		}
		return fields
	case reflect.Struct:
		for _, f := range reflect.VisibleFields(v.Type()) {
			name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
			if value, err := v.FieldByIndexErr(f.Index); err == nil && !f.Anonymous && f.IsExported() && name != "-" && !value.IsZero() {
				fields[cmp.Or(name, f.Name)] = written(value)
			}
		}
		return fields
	}
	return v.Interface()
}
