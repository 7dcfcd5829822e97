package docs_test

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/yuin/goldmark/ast"
)

const (
	commandsPage = "docs/reference/commands.md"
	schemaFile   = "docs/test-file.schema.json"
)

var printed sync.Map

// longhaul gives what the command prints, with no setting of this machine's.
func longhaul(t *testing.T, args ...string) string {
	t.Helper()
	key := strings.Join(args, " ")
	if output, known := printed.Load(key); known {
		return output.(string)
	}
	self, err := os.Executable()
	require.NoError(t, err)
	command := exec.Command(self, args...)
	command.Env = []string{asCommand + "=1"}
	output, err := command.Output()
	require.NoError(t, err, key)
	printed.Store(key, string(output))
	return string(output)
}

func helpOf(t *testing.T, command []string) string {
	return longhaul(t, slices.Concat(command, []string{"--help"})...)
}

var (
	notCommands   = regexp.MustCompile(`(?ms)^(Examples|Flags|Global Flags|Aliases|Usage):\n.*?\n\n`)
	listedCommand = regexp.MustCompile(`(?m)^  ([a-z][\w-]*) `)
)

// commandsUnder lists a command and those that its help lists, at any depth.
func commandsUnder(t *testing.T, command ...string) [][]string {
	commands, help := [][]string{command}, helpOf(t, command)
	if !strings.Contains(help, "[command]") || slices.Contains(command, "completion") {
		return commands
	}
	_, belowAbout, _ := strings.Cut(help, "\nUsage:\n")
	lists := notCommands.ReplaceAllString("Usage:\n"+belowAbout, "")
	for _, match := range listedCommand.FindAllStringSubmatch(lists, -1) {
		if match[1] != "help" {
			commands = append(commands, commandsUnder(t, slices.Concat(command, match[1:])...)...)
		}
	}
	return commands
}

func TestTheCommandsPageIsCurrent(t *testing.T) {
	var index []string
	var sections strings.Builder
	for _, command := range commandsUnder(t) {
		title := strings.TrimSpace("longhaul " + strings.Join(command, " "))
		if len(command) == 1 {
			index = append(index, fmt.Sprintf("[%s](#%s)", command[0], anchorOf(title)))
		}
		fmt.Fprintf(&sections, "\n## %s\n\n```text\n%s```\n", title, helpOf(t, command))
	}
	requireCurrent(t, commandsPage, "# Commands\n\nThis page has each command's `--help`. `"+regenerate+"` generates it.\n\n"+
		"Data goes to standard output, and progress to standard error. Progress is a live display on a terminal, "+
		"and plain lines elsewhere or when `CI` is set.\n\n"+strings.Join(index, ", ")+"\n"+sections.String())
}

func TestTheSchemaIsCurrent(t *testing.T) {
	requireCurrent(t, schemaFile, longhaul(t, "schema"))
}

var (
	commandLine = regexp.MustCompile(`(?:^|[\s(/])longhaul ([a-z][^|#;&)\n]*)`)
	longFlag    = regexp.MustCompile(`(?:^|\s)(--[a-z][a-z-]*)`)
)

func TestTheCommandsInThePagesExist(t *testing.T) {
	commands, checked := commandsUnder(t)[1:], 0
	for _, p := range allPages(t) {
		var code []string
		for _, span := range nodesOf[*ast.CodeSpan](p.root) {
			code = append(code, p.textOf(span))
		}
		for _, b := range p.blocks() {
			if b.language == "sh" {
				code = append(code, strings.ReplaceAll(b.content, "\\\n", ""))
			}
		}
		for _, match := range commandLine.FindAllStringSubmatch(strings.Join(code, "\n"), -1) {
			help := ""
			for _, command := range commands { // A subcommand comes after its parent, and replaces it.
				if strings.HasPrefix(match[1]+" ", strings.Join(command, " ")+" ") {
					help = helpOf(t, command)
				}
			}
			if help == "" {
				t.Errorf("%s has `longhaul %s`, which is no command", p.name, match[1])
			}
			for _, flag := range longFlag.FindAllStringSubmatch(match[1], -1) {
				assert.True(t, strings.Contains(help, " "+flag[1]+" "), "%s has `longhaul %s`, which takes no %s", p.name, match[1], flag[1])
			}
			checked++
		}
	}
	assert.Positive(t, checked)
}
