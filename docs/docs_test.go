// Package docs_test keeps the manual true. It generates the pages that follow from the
// code, and checks the links, files and commands of the others.
package docs_test

import (
	"flag"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"

	"github.com/longhaul-tests/longhaul/cli"
)

var update = flag.Bool("update", false, "rewrite the generated pages, and the copies of files in the others")

const (
	regenerate = "go test ./docs -update"
	// asCommand, in its environment, makes the test binary the longhaul command.
	asCommand = "DOCS_TEST_AS_COMMAND"
)

// TestMain moves to the root of the repository, from which all paths here start.
func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		cli.Main()
	}
	if err := os.Chdir(".."); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

func read(t *testing.T, name string) string {
	t.Helper()
	content, err := os.ReadFile(name)
	require.NoError(t, err)
	return string(content)
}

// requireCurrent checks that a file has this content, or with -update writes it.
func requireCurrent(t *testing.T, name, want string) {
	t.Helper()
	if *update {
		require.NoError(t, os.WriteFile(name, []byte(want), 0o644))
	}
	assert.True(t, read(t, name) == want, "%s is out of date: run `%s`", name, regenerate)
}

// filesIn lists the files below a folder that have one of the extensions, or with none
// all of them. It leaves out test data and what tools leave behind.
func filesIn(t *testing.T, folder string, extensions ...string) (names []string) {
	t.Helper()
	require.NoError(t, fs.WalkDir(os.DirFS("."), folder, func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case !entry.IsDir():
			if len(extensions) == 0 || slices.Contains(extensions, path.Ext(name)) {
				names = append(names, name)
			}
		case name != folder && name != ".ci" && (strings.ContainsAny(entry.Name()[:1], "._") || entry.Name() == "testdata"):
			return fs.SkipDir
		}
		return nil
	}))
	require.NotEmpty(t, names)
	return names
}

// page is a parsed Markdown file.
type page struct {
	name   string
	source []byte
	root   ast.Node
}

func parsePage(name, source string) page {
	parser := goldmark.New(goldmark.WithExtensions(extension.Table)).Parser()
	return page{name, []byte(source), parser.Parse(text.NewReader([]byte(source)))}
}

func allPages(t *testing.T) (pages []page) {
	for _, name := range filesIn(t, ".", ".md") {
		pages = append(pages, parsePage(name, read(t, name)))
	}
	return pages
}

// nodesOf lists the nodes of one type within root, in the order of the text.
func nodesOf[N ast.Node](root ast.Node) (nodes []N) {
	for child := root.FirstChild(); child != nil; child = child.NextSibling() {
		if node, ok := child.(N); ok {
			nodes = append(nodes, node)
		}
		nodes = append(nodes, nodesOf[N](child)...)
	}
	return nodes
}

// textOf gives the words of a heading or a code span, without their markup.
func (p page) textOf(node ast.Node) string {
	var words strings.Builder
	for _, piece := range nodesOf[*ast.Text](node) {
		words.Write(piece.Value(p.source))
	}
	return words.String()
}

// block is a fenced block of code. Its first line may have a mark after the language,
// as in "yaml file=examples/url.yaml".
type block struct {
	language, mark, argument, content string
	// start and end are the content's place in the page.
	start, end int
}

func (p page) blocks() (blocks []block) {
	for _, fenced := range nodesOf[*ast.FencedCodeBlock](p.root) {
		lines := fenced.Lines()
		b := block{content: string(lines.Value(p.source))}
		if fenced.Info != nil {
			var mark string
			b.language, mark, _ = strings.Cut(string(fenced.Info.Value(p.source)), " ")
			b.mark, b.argument, _ = strings.Cut(mark, "=")
			b.start = fenced.Info.Segment.Stop + len("\n")
			b.end = b.start + len(b.content)
		}
		blocks = append(blocks, b)
	}
	return blocks
}
