package spec_test

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var update = flag.Bool("update", false, "write the schema and the field reference to docs/")

const (
	regenerate    = "go test ./internal/spec -run TestGeneratedDocs -update"
	referencePage = "../../docs/fields.md"
)

func TestGeneratedDocs(t *testing.T) {
	for name, want := range map[string]string{"../../docs/test-file.schema.json": string(schemaText(t)), referencePage: reference(builtInSchema(t))} {
		if *update {
			require.NoError(t, os.WriteFile(name, []byte(want), 0o644))
		}
		got, err := os.ReadFile(name)
		require.NoError(t, err)
		assert.True(t, string(got) == want, "%s is out of date: run `%s`", name, regenerate)
	}
}

func reference(root *fieldSchema) string {
	var page strings.Builder
	page.WriteString("# Fields\n\nEvery field of a test file, with its type. [Test files](test-files.md) says what they mean. " +
		"Where a list is wanted, a single value is a list of one.\n\n" +
		"This page and [the JSON Schema](test-file.schema.json) are generated from the step types: `" + regenerate + "`.\n")
	section := func(title string, s *fieldSchema) {
		fmt.Fprintf(&page, "\n## %s\n\n", title)
		if s.Description != "" {
			fmt.Fprintf(&page, "It is %s.\n\n", s.Description)
		}
		page.WriteString("| field | type |\n|---|---|\n")
		s.walk("", func(path string, field *fieldSchema) {
			kind := field.Description
			if len(field.Examples) > 0 && path != "cluster" {
				kind = "`" + strings.Join(field.Examples, "`, `") + "`"
			}
			fmt.Fprintf(&page, "| `%s` | %s |\n", path, kind)
		})
	}
	clusters, beside, kinds := root.Properties["cluster"].Properties, root.Definitions["step"].Properties, map[string]*fieldSchema{}
	root.Properties["cluster"].Properties = nil
	for name, field := range beside {
		if field.Properties != nil {
			kinds[name] = field
			delete(beside, name)
		}
	}
	section("The top level", &fieldSchema{Properties: root.Properties})
	for _, name := range slices.Sorted(maps.Keys(clusters)) {
		section("cluster: "+name, clusters[name])
	}
	section("Any step", &fieldSchema{Properties: beside})
	for _, name := range slices.Sorted(maps.Keys(kinds)) {
		section(name, kinds[name])
	}
	return page.String()
}

// writtenPages gives the docs that are not generated.
func writtenPages(t *testing.T) map[string]string {
	names, err := filepath.Glob("../../docs/*.md")
	require.NoError(t, err)
	pages := map[string]string{}
	for _, name := range append(names, "../../README.md") {
		if name != referencePage {
			text, err := os.ReadFile(name)
			require.NoError(t, err)
			pages[filepath.Base(name)] = string(text)
		}
	}
	return pages
}

var (
	codeSpan   = regexp.MustCompile("(?s)```.*?```|`[^`]+`")
	word       = regexp.MustCompile(`\w+`)
	fieldTable = regexp.MustCompile(`(?m)^\| field \|.*\n(\|.*\n)+`)
	firstCell  = regexp.MustCompile(`(?m)^\|[^|]*`)
	yamlBlock  = regexp.MustCompile("(?s)```yaml\n(.*?)```")
)

func TestTheWrittenDocsAndTheSchemaNameTheSameFields(t *testing.T) {
	pages, mentioned, known := writtenPages(t), map[string]bool{}, map[string]bool{}
	for _, text := range pages {
		for _, name := range word.FindAllString(strings.Join(codeSpan.FindAllString(text, -1), " "), -1) {
			mentioned[name] = true
		}
	}
	root := builtInSchema(t)
	for _, s := range []*fieldSchema{root, root.Definitions["step"]} {
		s.walk("", func(path string, _ *fieldSchema) {
			name := path[strings.LastIndexByte(path, '.')+1:]
			known[name] = true
			if !mentioned[name] && !strings.Contains(path, "tolerations.") { // Those are Kubernetes' own.
				t.Errorf("no page says what %s means", path)
			}
		})
	}
	for _, page := range []string{"test-files.md", "load.md", "kubernetes.md"} {
		tables := fieldTable.FindAllString(pages[page], -1)
		require.NotEmpty(t, tables, page)
		cells := firstCell.FindAllString(strings.Join(tables, ""), -1)
		for _, span := range codeSpan.FindAllString(strings.Join(cells, ""), -1) {
			assert.True(t, known[word.FindString(span)], "%s lists the field %s, which does not exist", page, span)
		}
	}
}

func TestTheSchemaTakesTheTestsInTheDocs(t *testing.T) {
	check, checked, pages := editor(t), 0, writtenPages(t)
	delete(pages, "plugin.md") // Its test has a kind that is not built in.
	for page, text := range pages {
		for _, block := range yamlBlock.FindAllStringSubmatch(text, -1) {
			if source := "\n" + block[1]; strings.Contains(source, "\nsteps:\n") && strings.Contains(source, "\ngates:") {
				assert.NoError(t, check(source), page)
				checked++
			}
		}
	}
	assert.Positive(t, checked)
}
