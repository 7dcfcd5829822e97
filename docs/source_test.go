package docs_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// source is what the generated pages need of the Go code. Their text is in its comments:
//
//   - A type's comment starts "NAME is the config of `KIND`, which".
//   - A field's comment starts with its name, and may end "Default: VALUE.".
//   - Any comment may end with "Metrics of `KIND`:" and a list of "`NAME`, `NAME`: MEANING".
type source struct {
	// structs are by PACKAGE.TYPE.
	structs map[string]config
	// metrics are by kind of step.
	metrics map[string][]metric
}

// config is a struct type that a test file fills.
type config struct {
	pkg, name, comment string
	fields             []*ast.Field
}

type metric struct{ names, meaning string }

var (
	metricsList = regexp.MustCompile("(?s)Metrics of `(\\w+)`:\n(.*)")
	lineBreak   = regexp.MustCompile(`\s*\n\s*`)
)

func readSource(t *testing.T) source {
	s := source{structs: map[string]config{}, metrics: map[string][]metric{}}
	for _, name := range filesIn(t, ".", ".go") {
		if strings.HasSuffix(name, "_test.go") || strings.HasPrefix(name, "examples/") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.ParseComments|parser.SkipObjectResolution)
		require.NoError(t, err)
		s.addStructs(file)
		s.addMetrics(file)
	}
	return s
}

func (s source) addStructs(file *ast.File) {
	for _, declaration := range file.Decls {
		general, ok := declaration.(*ast.GenDecl)
		if !ok || general.Tok != token.TYPE {
			continue
		}
		for _, spec := range general.Specs {
			named := spec.(*ast.TypeSpec)
			if fields, ok := named.Type.(*ast.StructType); ok {
				comment := metricsList.ReplaceAllString(general.Doc.Text(), "")
				s.structs[file.Name.Name+"."+named.Name.Name] = config{file.Name.Name, named.Name.Name, comment, fields.Fields.List}
			}
		}
	}
}

func (s source) addMetrics(file *ast.File) {
	for _, comment := range file.Comments {
		match := metricsList.FindStringSubmatch(comment.Text())
		if match == nil {
			continue
		}
		var metrics []metric
		for _, item := range strings.Split("\n"+match[2], "\n  - ")[1:] {
			names, meaning, _ := strings.Cut(oneLine(item), ": ")
			metrics = append(metrics, metric{names, meaning})
		}
		s.metrics[match[1]] = metrics
	}
}

// structOf finds the struct that a field of c has as its type.
func (s source) structOf(c config, fieldType ast.Expr) (found config, ok bool) {
	switch name := fieldType.(type) {
	case *ast.Ident:
		found, ok = s.structs[c.pkg+"."+name.Name]
	case *ast.SelectorExpr:
		found, ok = s.structs[name.X.(*ast.Ident).Name+"."+name.Sel.Name]
	}
	return found, ok
}

func tagOf(field *ast.Field) reflect.StructTag {
	if field.Tag == nil {
		return ""
	}
	tag, _ := strconv.Unquote(field.Tag.Value) // The parser has checked it.
	return reflect.StructTag(tag)
}

// keyOf gives a field's name in a test file, or "" if a test file cannot give it.
func keyOf(field *ast.Field) string {
	key, _, _ := strings.Cut(tagOf(field).Get("json"), ",")
	if key == "-" || tagOf(field).Get("step") == "-" {
		return ""
	}
	return key
}

func oneLine(text string) string { return lineBreak.ReplaceAllString(strings.TrimSpace(text), " ") }
