package docs_test

import (
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/longhaul-tests/longhaul/starter"
)

// A block marked file=PATH is a copy of that file, and one marked excerpt=PATH a part of it.
func TestCopiesOfFilesAreCurrent(t *testing.T) {
	for _, p := range allPages(t) {
		want := string(p.source)
		for _, b := range slices.Backward(p.blocks()) {
			switch b.mark {
			case "file":
				want = want[:b.start] + read(t, b.argument) + want[b.end:]
			case "excerpt":
				assert.Contains(t, read(t, b.argument), b.content, p.name)
			}
		}
		if want != string(p.source) {
			requireCurrent(t, p.name, want)
		}
	}
}

// fragments complete a block of YAML that is marked fragment=NAME.
var fragments = map[string]string{
	"top":     "%s\nsteps: [sleep: 1s]\n",
	"steps":   "cluster: local\nsteps:\n%s",
	"cluster": "cluster:\n%s\nsteps: [sleep: 1s]\n",
}

// A block of YAML is a file under examples/, a marked copy or fragment, or a valid test or
// suite. One that belongs to another program is marked for=PROGRAM.
func TestTheYAMLInThePagesIsValid(t *testing.T) {
	examples := map[string]bool{}
	for _, name := range filesIn(t, "examples", ".yaml", ".yml") {
		examples[read(t, name)] = true
	}
	for _, p := range allPages(t) {
		for _, b := range p.blocks() {
			if b.language != "yaml" && b.language != "yml" || examples[b.content] {
				continue
			}
			var err error
			switch b.mark {
			case "file", "excerpt":
			case "for":
				err = yaml.Unmarshal([]byte(b.content), new(any))
			case "fragment":
				require.Contains(t, fragments, b.argument, p.name)
				indented := strings.ReplaceAll("  "+b.content, "\n", "\n  ")
				if b.argument == "top" {
					indented = b.content
				}
				err = validateText(t, fmt.Sprintf(fragments[b.argument], indented))
			default:
				err = validateText(t, b.content)
			}
			assert.NoError(t, err, "%s has:\n%s", p.name, b.content)
		}
	}
}

var (
	hasSteps = regexp.MustCompile(`(?m)^steps:`)
	hasTests = regexp.MustCompile(`(?m)^tests:`)
)

func TestTheExamplesAreValid(t *testing.T) {
	for _, name := range filesIn(t, "examples", ".yaml") { // The pipelines of CI systems end in .yml.
		if source := read(t, name); !hasSteps.MatchString(source) && !hasTests.MatchString(source) {
			continue // The test that names it checks it.
		}
		t.Run(name, func(t *testing.T) {
			if _, err := os.Stat(path.Join(path.Dir(name), "go.mod")); err != nil {
				assert.NoError(t, validate(t, name))
				return
			}
			if testing.Short() {
				t.Skip("only the example's own command knows its kinds of step")
			}
			command := exec.Command("go", "run", ".", "validate", path.Base(name))
			command.Dir, command.Env = path.Dir(name), append(os.Environ(), "CGO_ENABLED=0") // As the end-to-end tests build.
			output, err := command.CombinedOutput()
			assert.NoError(t, err, "%s", output)
		})
	}
}

func TestAnInvalidTestIsFound(t *testing.T) {
	assert.ErrorContains(t, validateText(t, "steps: [sleep: 1s]\ngates: [load.availability > 0]"), "load")
}

func validateText(t *testing.T, source string) error {
	name := filepath.Join(t.TempDir(), "test.yaml")
	require.NoError(t, os.WriteFile(name, []byte(source), 0o600))
	return validate(t, name)
}

// validate checks a file as `longhaul validate` does, and a test also as an editor does.
func validate(t *testing.T, name string) error {
	source := read(t, name)
	if _, err := starter.Prepare(starter.Test{Name: name}); err != nil || !hasSteps.MatchString(source) {
		return err
	}
	schema, err := jsonschema.NewCompiler().Compile(schemaFile)
	require.NoError(t, err)
	var document any
	require.NoError(t, yaml.Unmarshal([]byte(source), &document))
	return schema.Validate(document)
}
