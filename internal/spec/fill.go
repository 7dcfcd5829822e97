package spec

import (
	"encoding/json"
	"errors"
	"maps"
	"net/url"
	"reflect"
	"regexp"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/base/yamlfile"
	"github.com/longhaul-tests/longhaul/internal/metrics/gate"
	"github.com/longhaul-tests/longhaul/step"
)

// fill replaces each ${{ }} in a scalar that is bound for a field of type
// target. It works on the parsed value, so a param can never add structure to
// the file. It returns nil after an error.
func (r *resolver) fill(n *node, field string, target reflect.Type) *node {
	if n.kind != scalar || n.from != "" || !strings.Contains(n.text, "${{") {
		return n
	}
	texts, sources, err := splitPlaceholders(n.text)
	if err != nil {
		r.errorf(n, "%s: %v", field, err)
		return nil
	}
	nodes, values := make([]*node, len(sources)), make([]string, len(sources))
	for i, source := range sources {
		value := r.evaluate(source, n, field)
		if value == nil {
			return nil
		}
		if len(sources) == 1 && texts[0] == "" && strings.TrimSpace(texts[1]) == "" {
			return value.filledIn(n.line, source)
		}
		nodes[i], values[i] = value, value.text
		if value.kind == list || value.kind == mapping {
			encoded, _ := json.Marshal(value.value()) // A node holds only what JSON can.
			values[i] = string(encoded)
		}
	}

	var text string
	switch target {
	case reflect.TypeFor[step.Shell]():
		text, err = joinShell(texts, values)
	case reflect.TypeFor[step.URL]():
		text = joinURL(texts, values)
	case reflect.TypeFor[innerYAML]():
		text, err = joinYAML(texts, values, nodes)
	default:
		text = join(texts, func(i int) string { return values[i] })
	}
	if err != nil {
		r.errorf(n, "%s: %v", field, err)
		return nil
	}
	return textNode(text).filledIn(n.line, strings.Join(sources, ", "))
}

// evaluate gives the value of one ${{ }}, or nil after an error.
func (r *resolver) evaluate(source string, at *node, field string) *node {
	if r.filled.tooLarge() {
		return nil
	}
	param, isParam := r.params[source]
	value := r.plan.Params[source]
	if field == inManifest {
		for _, name := range variableName.FindAllString(source, -1) {
			r.readByManifest[name] = true
		}
	}
	if !isParam {
		var err error
		if value, err = gate.Value(source, r.variables()); err != nil {
			r.errorf(at, "%s: ${{ %s }}: %v", field, source, err)
			return nil
		}
	}
	r.filled.add(reflect.ValueOf(value))
	if r.filled.tooLarge() {
		r.errorf(at, "%s: with ${{ %s }}, more than %d values or %d MiB of text are filled in", field, source, yamlfile.MaxValues, yamlfile.MaxText>>20)
		return nil
	}
	if isParam {
		return param
	}
	return nodeOf(value)
}

var variableName = regexp.MustCompile(`\w+`)

// variables are the params and, unless one has that name, what is known of the cluster.
func (r *resolver) variables() map[string]any {
	variables := map[string]any{"cluster": map[string]any{"fault_tolerance": r.plan.KubeRay().FaultTolerant()}}
	maps.Copy(variables, r.plan.Params)
	return variables
}

// checkKey refuses a ${{ }} that would be left as it is.
func (r *resolver) checkKey(key *node, field string) {
	if key.from == "" && strings.Contains(key.text, "${{") {
		r.errorf(key, "%s: ${{ }} is filled in only in values, and %s is a key", field, key.text)
	}
}

// splitPlaceholders gives the expressions in text, and the one more pieces of
// text around them.
func splitPlaceholders(text string) (texts, sources []string, err error) {
	for {
		before, rest, found := strings.Cut(text, "${{")
		texts = append(texts, before)
		if !found {
			return texts, sources, nil
		}
		end := closingBraces(rest)
		if end < 0 {
			return nil, nil, errors.New("${{ has no closing }}")
		}
		sources = append(sources, strings.TrimSpace(rest[:end]))
		text = rest[end+2:]
	}
}

// closingBraces finds the first }} that is outside the expression's own strings and maps.
func closingBraces(source string) int {
	var quote byte
	depth := 0
	for i := 0; i < len(source); i++ {
		switch c := source[i]; {
		case quote != 0 && c == '\\':
			i++
		case quote != 0:
			if c == quote {
				quote = 0
			}
		case c == '"' || c == '\'' || c == '`':
			quote = c
		case c == '{':
			depth++
		case c == '}' && depth > 0:
			depth--
		case strings.HasPrefix(source[i:], "}}"):
			return i
		}
	}
	return -1
}

// join puts value(i) after texts[i], calling it in order.
func join(texts []string, value func(i int) string) string {
	var joined strings.Builder
	for i, text := range texts {
		joined.WriteString(text)
		if i < len(texts)-1 {
			joined.WriteString(value(i))
		}
	}
	return joined.String()
}

// joinURL escapes the values that stand in the query.
func joinURL(texts, values []string) string {
	inQuery := false
	return join(texts, func(i int) string {
		if inQuery = inQuery || strings.Contains(texts[i], "?"); inQuery {
			return url.QueryEscape(values[i])
		}
		return values[i]
	})
}

// extent measures the values of expressions, which multiply as aliases do.
type extent struct{ values, text int }

func (e *extent) tooLarge() bool { return e.values > yamlfile.MaxValues || e.text > yamlfile.MaxText }

// add stops once there is too much.
func (e *extent) add(v reflect.Value) {
	if v.Kind() == reflect.Interface {
		v = v.Elem()
	}
	e.values++
	switch v.Kind() {
	case reflect.String:
		e.text += v.Len()
	case reflect.Slice, reflect.Map:
		for key, item := range v.Seq2() {
			if e.tooLarge() {
				return
			}
			e.add(item)
			if key.Kind() == reflect.String {
				e.text += key.Len()
			}
		}
	}
}
