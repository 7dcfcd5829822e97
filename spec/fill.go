package spec

import (
	"encoding/json"
	"errors"
	"net/url"
	"reflect"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/gate"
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
	values := make([]string, len(sources))
	for i, source := range sources {
		value, ok := r.params[source]
		if !ok {
			computed, err := gate.Value(source, r.plan.Params)
			if err != nil {
				r.errorf(n, "%s: ${{ %s }}: %v", field, source, err)
				return nil
			}
			value = nodeOf(computed)
		}
		if len(sources) == 1 && texts[0] == "" && strings.TrimSpace(texts[1]) == "" {
			return value.filledIn(n.line, source)
		}
		values[i] = value.text
		if value.kind == list || value.kind == mapping {
			encoded, _ := json.Marshal(value.value()) // A node holds only what JSON can.
			values[i] = string(encoded)
		}
	}

	var text string
	switch target {
	case reflect.TypeFor[step.Shell]():
		text = joinShell(texts, values)
	case reflect.TypeFor[step.URL]():
		text = joinURL(texts, values)
	default:
		text = join(texts, func(i int) string { return values[i] })
	}
	return textNode(text).filledIn(n.line, strings.Join(sources, ", "))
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
