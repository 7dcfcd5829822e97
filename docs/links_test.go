package docs_test

import (
	"fmt"
	"net/url"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/yuin/goldmark/ast"
)

var notInAnchor = regexp.MustCompile(`[^\pL\pN _-]`)

// anchorOf gives the anchor that GitHub makes of a heading.
func anchorOf(heading string) string {
	return strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(heading), ""), " ", "-")
}

func (p page) anchors() (anchors []string) {
	seen := map[string]int{}
	for _, heading := range nodesOf[*ast.Heading](p.root) {
		anchor := anchorOf(p.textOf(heading))
		earlier := seen[anchor]
		seen[anchor]++
		if earlier > 0 {
			anchor = fmt.Sprintf("%s-%d", anchor, earlier)
		}
		anchors = append(anchors, anchor)
	}
	return anchors
}

func (p page) links() (links []string) {
	for _, link := range nodesOf[*ast.Link](p.root) {
		links = append(links, string(link.Destination))
	}
	for _, image := range nodesOf[*ast.Image](p.root) {
		links = append(links, string(image.Destination))
	}
	return links
}

// follow gives the file that a link in the file from leads to. That is empty for another site.
func follow(from, link string) (target string, _ error) {
	address, err := url.Parse(link)
	if err != nil || address.IsAbs() {
		return "", err
	}
	target = from
	if address.Path != "" {
		target = path.Join(path.Dir(from), address.Path)
	}
	if _, err := os.Stat(target); err != nil || address.Fragment == "" {
		return target, err
	}
	source, err := os.ReadFile(target)
	if err == nil && !slices.Contains(parsePage(target, string(source)).anchors(), address.Fragment) {
		err = fmt.Errorf("%s has no heading #%s", target, address.Fragment)
	}
	return target, err
}

func TestEveryLinkResolvesAndEveryPageIsLinked(t *testing.T) {
	linked := map[string]bool{}
	for _, p := range allPages(t) {
		for _, link := range p.links() {
			target, err := follow(p.name, link)
			if err != nil {
				t.Errorf("%s links to %s: %v", p.name, link, err)
			}
			linked[target] = linked[target] || target != p.name
		}
	}
	for _, name := range filesIn(t, "docs", ".md", ".png", ".json") {
		if !linked[name] {
			t.Errorf("no page links to %s", name)
		}
	}
}

func TestADeadLinkIsFound(t *testing.T) {
	for link, resolves := range map[string]bool{
		"../README.md": true, "../README.md#longhaul": true, "#glossary": true, "https://example.com/none": true,
		"README.md": false, "../README.md#glossary": false, "#longhaul": false,
	} {
		_, err := follow("docs/concepts.md", link)
		assert.Equal(t, resolves, err == nil, link)
	}
	p := parsePage("a.md", "# The `kill_pods` step\n```\n# code [a](b)\n```\n## A, b\n## A, b\n| x |\n|---|\n| [c](d) ![e](f) |\n")
	assert.Equal(t, []string{"the-kill_pods-step", "a-b", "a-b-1"}, p.anchors())
	assert.Equal(t, []string{"d", "f"}, p.links())
}

var pathOfAPage = regexp.MustCompile(`(?:^|[^\w/.-])(docs/[\w/.-]+\.(?:md|json|png)(?:#[\w-]+)?)`)

func TestThePagesThatTheCodeNamesExist(t *testing.T) {
	named := 0
	for _, name := range append(filesIn(t, ".", ".go", ".py", ".sh", ".yaml", ".yml", ".html", ".tmpl"), "Dockerfile", ".ci/run") {
		for _, match := range pathOfAPage.FindAllStringSubmatch(read(t, name), -1) {
			named++
			if _, err := follow("README.md", match[1]); err != nil {
				t.Errorf("%s names %s: %v", name, match[1], err)
			}
		}
	}
	assert.Positive(t, named)
}
