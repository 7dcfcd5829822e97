package docs_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"go/ast"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const fieldsIntro = "# Fields\n\nEvery field of a [test file](test-files.md). [Metrics](metrics.md) has what each step measures. " +
	"`" + regenerate + "` generates this page from the comments of the config types.\n\n" +
	"A path starts at the test file, and what it names is shipped with the run. Where a list is wanted, a single value is a list of one.\n"

var (
	// titles name the sections that are no kind of step or cluster.
	titles = map[string]string{
		"Request": "Request fields", "Expect": "Reply rules",
		"Spread": "Sender fields", "Header": "Value or secret", "Pod": "Pod fields", "RayNode": "Node fields",
		"WorkerGroup": "Worker group", "Limits": "Change limits", "Accept": "Accepted change",
		"SLO": "Limits of a request", "refusal": "Refuse", "Filter": "Shipping fields", "LocalNode": "Local node", "LocalGroup": "Local group", "Aim": "Target of a fault", "TimedAim": "Lasting fault",
	}
	// typeWords word the types that have no section.
	typeWords = map[string]string{
		"string": "text", "bool": "boolean", "int": "integer", "int64": "integer", "float64": "number", "any": "anything",
		"URL": "URL", "Shell": "script", "Statuses": "list of statuses", "Namespace": "text",
	}

	configOf     = regexp.MustCompile("^\\w+ is the config of (`(\\w+)`), which")
	fieldComment = regexp.MustCompile(`^\w+ (?:is |are )?(.*?)(?: Default: (.*)\.)?$`)
)

// fieldsPage writes a section for each config, and collects those that it refers to.
type fieldsPage struct {
	strings.Builder
	source
	t        *testing.T
	referred []config
	written  map[string]bool
}

// The page finds its structs by their fields and comments, so that they can be renamed and moved.
func TestTheFieldsPageIsCurrent(t *testing.T) {
	var schema struct {
		Properties  struct{ Cluster schemaObject }
		Definitions struct{ Step schemaObject }
	}
	require.NoError(t, json.Unmarshal([]byte(longhaul(t, "schema")), &schema))

	p := &fieldsPage{source: readSource(t), t: t, written: map[string]bool{}}
	p.WriteString(fieldsIntro)
	p.section("##", "The top level", p.structWith("sizes", "under_test", "steps"))

	p.WriteString("\n## Clusters\n")
	p.kinds(schema.Properties.Cluster)

	p.WriteString("\n## Steps\n\nA step is one kind with its fields, or `parallel` with a list of steps that start together. " +
		"If one of those fails, the others are cancelled. A member of a `parallel` may be a `sequence`, whose steps run in order. " +
		"Give it an `id`, and a load can run `until` it.\n")
	p.section("###", "Any step", p.structWith("id", "timeout", "setup"))
	p.kinds(schema.Definitions.Step)

	p.WriteString("\n## Groups of fields\n")
	for i := 0; i < len(p.referred); i++ { // A section may refer to more.
		p.section("###", p.referred[i].title(), p.referred[i])
	}
	requireCurrent(t, "docs/reference/fields.md", p.String())

	var whole any
	require.NoError(t, json.Unmarshal([]byte(longhaul(t, "schema")), &whole))
	for _, key := range propertiesIn(whole) {
		assert.True(t, strings.Contains(p.String(), "`"+key+"`"), "the page lacks the field %s", key)
	}
}

type schemaObject struct{ Properties map[string]any }

// kinds writes a section for each property that a struct is the config of.
func (p *fieldsPage) kinds(object schemaObject) {
	for _, kind := range slices.Sorted(maps.Keys(object.Properties)) {
		for _, c := range p.structs {
			if configOf.MatchString(c.comment) && c.title() == kind {
				p.section("###", kind, c)
			}
		}
	}
}

// propertiesIn lists the names of the fields in a JSON Schema, at any depth.
func propertiesIn(schema any) (keys []string) {
	object, _ := schema.(map[string]any)
	properties, _ := object["properties"].(map[string]any)
	for key := range properties {
		keys = append(keys, key)
	}
	for _, value := range object {
		keys = append(keys, propertiesIn(value)...)
	}
	return keys
}

// structWith finds the one struct that has these fields of a test file, and describes all of its own.
func (p *fieldsPage) structWith(keys ...string) config {
	var found []config
	for _, c := range p.structs {
		missing, described := slices.Clone(keys), true
		for _, field := range c.fields {
			missing = slices.DeleteFunc(missing, func(key string) bool { return key == keyOf(field) })
			described = described && (keyOf(field) == "" || field.Doc != nil)
		}
		if len(missing) == 0 && described {
			found = append(found, c)
		}
	}
	require.Len(p.t, found, 1, "one struct must have the fields %v, and a comment on each of its fields", keys)
	return found[0]
}

func (c config) title() string {
	if match := configOf.FindStringSubmatch(c.comment); match != nil {
		return match[2]
	}
	return cmp.Or(titles[c.name], c.name)
}

func (p *fieldsPage) section(level, title string, c config) {
	if p.written[title] {
		return
	}
	p.written[title] = true
	fmt.Fprintf(&p.Builder, "\n%s %s\n\n", level, title)
	if ast.IsExported(c.name) {
		// "Pod is what a pod asks" becomes "This is what a pod asks".
		comment := "This" + strings.TrimPrefix(c.comment, c.name)
		if configOf.MatchString(c.comment) {
			comment = configOf.ReplaceAllString(c.comment, "$1")
		}
		for paragraph := range strings.SplitSeq(strings.TrimSpace(comment), "\n\n") {
			p.WriteString(oneLine(paragraph) + "\n\n")
		}
	}
	var groups []string
	p.WriteString("| field | type | default | meaning |\n|---|---|---|---|\n")
	for _, field := range c.fields {
		if len(field.Names) == 0 {
			groups = append(groups, p.typeOf(c, field.Type))
		} else if keyOf(field) != "" {
			p.row(c, field)
		}
	}
	if len(groups) > 0 {
		fmt.Fprintf(&p.Builder, "\nIt also takes these: %s.\n", strings.Join(groups, ", "))
	}
	if short := p.shortField(c); short != "" {
		fmt.Fprintf(&p.Builder, "\nA bare value sets `%s`.\n", short)
	}
}

func (p *fieldsPage) row(c config, field *ast.Field) {
	name, comment := field.Names[0].Name, oneLine(field.Doc.Text())
	require.True(p.t, strings.HasPrefix(comment, name+" "), "%s.%s.%s needs a comment that starts with its name", c.pkg, c.name, name)
	match := fieldComment.FindStringSubmatch(comment)
	meaning := strings.ToUpper(match[1][:1]) + match[1][1:]
	typeName := "[cluster](#clusters)"
	if keyOf(field) != "cluster" {
		typeName = p.typeOf(c, field.Type)
	}
	fmt.Fprintf(&p.Builder, "| `%s` | %s | %s | %s |\n", keyOf(field), typeName, match[2], strings.ReplaceAll(meaning, "|", `\|`))
}

func (p *fieldsPage) shortField(c config) (key string) {
	for _, field := range c.fields {
		if tagOf(field).Get("step") == "short" {
			return keyOf(field)
		}
		if embedded, ok := p.structOf(c, field.Type); ok && len(field.Names) == 0 {
			key = cmp.Or(key, p.shortField(embedded))
		}
	}
	return key
}

func (p *fieldsPage) typeOf(c config, fieldType ast.Expr) string {
	var name string
	switch t := fieldType.(type) {
	case *ast.StarExpr:
		return p.typeOf(c, t.X)
	case *ast.ArrayType:
		return strings.TrimSuffix("list of "+p.typeOf(c, t.Elt), " of anything")
	case *ast.MapType:
		return strings.TrimSuffix("map of "+p.typeOf(c, t.Value), " of anything")
	case *ast.SelectorExpr:
		name = t.Sel.Name
	case *ast.Ident:
		name = t.Name
	}
	if group, ok := p.structOf(c, fieldType); ok && typeWords[name] == "" {
		p.referred = append(p.referred, group)
		return fmt.Sprintf("[%s](#%s)", strings.ToLower(group.title()), anchorOf(group.title()))
	}
	return cmp.Or(typeWords[name], strings.ToLower(name))
}
