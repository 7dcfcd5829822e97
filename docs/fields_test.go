package docs_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"go/ast"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/step"
	"github.com/longhaul-tests/longhaul/workflows"
)

const fieldsIntro = "# Fields\n\nEvery field of a [test file](test-files.md). [Metrics](metrics.md) has what each step measures. " +
	"`" + regenerate + "` generates this page from the comments of the config types.\n\n" +
	"A path starts at the test file, and what it names is shipped with the run. Where a list is wanted, a single value is a list of one.\n"

var (
	// titles name the sections that are no kind of step or cluster.
	titles = map[string]string{
		"testFile": "The top level", "besideKind": "Any step", "Request": "Request fields", "Expect": "Reply rules",
		"Spread": "Sender fields", "Header": "Value or secret", "Pod": "Pod fields", "RayNode": "Node fields",
		"WorkerGroup": "Worker group", "Limits": "Change limits", "Accept": "Accepted change",
	}
	// typeWords word the types that have no section.
	typeWords = map[string]string{
		"string": "text", "bool": "boolean", "int": "integer", "int64": "integer", "float64": "number", "any": "anything",
		"URL": "URL", "Shell": "script", "Statuses": "list of statuses", "Namespace": "text", "clusterKinds": "[cluster](#clusters)",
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

func TestTheFieldsPageIsCurrent(t *testing.T) {
	p := &fieldsPage{source: readSource(t), t: t, written: map[string]bool{}}
	p.WriteString(fieldsIntro)
	p.section("##", p.named("spec.testFile"))

	p.WriteString("\n## Clusters\n")
	clusters := p.named("spec.clusterKinds")
	for _, field := range clusters.fields {
		cluster, ok := p.structOf(clusters, field.Type)
		require.True(t, ok)
		p.section("###", cluster)
	}

	p.WriteString("\n## Steps\n\nA step is one kind with its fields, or `parallel` with a list of steps that start together. " +
		"If one of those fails, the others are cancelled.\n")
	p.section("###", p.named("spec.besideKind"))
	for _, kind := range builtInKinds(t) {
		p.section("###", p.named(reflect.TypeOf(kind.NewConfig()).Elem().String()))
	}

	p.WriteString("\n## Groups of fields\n")
	for i := 0; i < len(p.referred); i++ { // A section may refer to more.
		p.section("###", p.referred[i])
	}
	requireCurrent(t, "docs/reference/fields.md", p.String())

	var schema any
	require.NoError(t, json.Unmarshal([]byte(longhaul(t, "schema")), &schema))
	for _, key := range propertiesIn(schema) {
		assert.True(t, strings.Contains(p.String(), "`"+key+"`"), "the page lacks the field %s", key)
	}
}

func builtInKinds(t *testing.T) []step.Kind {
	kinds, err := workflows.Kinds()
	require.NoError(t, err)
	return slices.SortedFunc(slices.Values(kinds.Kinds()), func(a, b step.Kind) int { return cmp.Compare(a.Name(), b.Name()) })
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

func (p *fieldsPage) named(name string) config {
	c, ok := p.structs[name]
	require.True(p.t, ok, "there is no struct %s", name)
	return c
}

func (c config) title() string {
	if match := configOf.FindStringSubmatch(c.comment); match != nil {
		return match[2]
	}
	return cmp.Or(titles[c.name], c.name)
}

func (p *fieldsPage) section(level string, c config) {
	if p.written[c.title()] {
		return
	}
	p.written[c.title()] = true
	fmt.Fprintf(p, "\n%s %s\n\n", level, c.title())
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
		fmt.Fprintf(p, "\nIt also takes these: %s.\n", strings.Join(groups, ", "))
	}
	if short := p.shortField(c); short != "" {
		fmt.Fprintf(p, "\nA bare value sets `%s`.\n", short)
	}
}

func (p *fieldsPage) row(c config, field *ast.Field) {
	name, comment := field.Names[0].Name, oneLine(field.Doc.Text())
	require.True(p.t, strings.HasPrefix(comment, name+" "), "%s.%s.%s needs a comment that starts with its name", c.pkg, c.name, name)
	match := fieldComment.FindStringSubmatch(comment)
	meaning := strings.ToUpper(match[1][:1]) + match[1][1:]
	fmt.Fprintf(p, "| `%s` | %s | %s | %s |\n", keyOf(field), p.typeOf(c, field.Type), match[2], strings.ReplaceAll(meaning, "|", `\|`))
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
