package e2e

import (
	"cmp"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
)

var (
	// fencedBlock gives a block's language, its mark, the mark's argument and its content.
	fencedBlock = regexp.MustCompile("(?ms)^```(\\w+) ?(\\w*)=?(\\S*)\n(.*?)^```$")
	workerLine  = regexp.MustCompile(`worker is process (\d+)`)
)

// TestTheTutorial does what the page says, block by block. It takes no turn, since a gate is on latency.
//
// A block of sh is run. Its mark is exit=CODE if that is not 0, `repeat` if the reader waits for
// its output, or `stays` if it runs until Ctrl-C. A block of text is what the command before prints.
func TestTheTutorial(t *testing.T) {
	r := &tutorialReader{user: newRayUser(t)}
	r.setenv("PATH=" + filepath.Dir(binary) + string(os.PathListSeparator) + os.Getenv("PATH"))
	blocks := fencedBlock.FindAllStringSubmatch(repositoryFile(t, "docs/tutorial.md"), -1)
	for i, block := range blocks {
		switch language, mark, argument, content := block[1], block[2], block[3], block[4]; {
		case language == "text":
			require.Regexp(t, outputPattern(content), r.printed)
		case mark == "repeat":
			eventually(t, "the output is the page's", func() bool { return outputPattern(blocks[i+1][4]).MatchString(r.run(0, content)) })
		case mark == "stays":
			r.openUI(content)
		case language == "sh":
			code, err := strconv.Atoi(cmp.Or(argument, "0"))
			require.NoError(t, err)
			r.run(code, content)
		case path.Base(argument) == "serve-test.yaml":
			require.Equal(t, repositoryFile(t, argument), r.read("serve-test.yaml"), "what init writes")
		case path.Base(argument) == "github-actions.yml":
			r.runWorkflow(content)
		default:
			r.write(path.Base(argument), "%s", repositoryFile(t, argument))
		}
	}

	assert.Equal(t, 300.0-199, metric(t, r.stored("first"), "traffic", "failures"), "the check took one of the 200 connections")
	assert.Equal(t, 600.0, metric(t, r.stored("second"), "traffic", "requests"))
	assert.Zero(t, metric(t, r.stored("second"), "traffic", "unmeasured_s"))
	assert.Contains(t, r.read("report.html"), "status 500")
	assert.Contains(t, r.read("summary.md"), "traffic.availability")
}

type tutorialReader struct {
	*user
	// printed is the output of the last command.
	printed string
}

// run puts the worker's id for PID, as the page tells its reader to.
func (r *tutorialReader) run(code int, commands string) string {
	if strings.Contains(commands, "PID") {
		pid := workerLine.FindStringSubmatch(r.printed)[1]
		id, _ := strconv.Atoi(pid)
		require.Contains(r.t, r.processes("--embedded-run"), id)
		commands = strings.ReplaceAll(commands, "PID", pid)
	}
	r.printed = r.spawn("bash", "-ec", "exec 2>&1\n"+commands).exits(code).stdout.String()
	r.t.Logf("$ %s%s", commands, r.printed)
	return r.printed
}

func (r *tutorialReader) openUI(command string) {
	ui := r.spawn("bash", "-c", "exec "+command)
	eventually(r.t, "the address is printed", func() bool { return strings.Contains(ui.stderr.String(), "Ctrl-C") })
	r.printed = ui.stdout.String() + ui.stderr.String()
	page, err := http.Get(strings.TrimSpace(ui.stdout.String()))
	require.NoError(r.t, err)
	require.NoError(r.t, page.Body.Close())
	assert.Equal(r.t, http.StatusOK, page.StatusCode)
	ui.signal(syscall.SIGINT).exits(0)
}

// runWorkflow runs the job's commands as a re-run of the job would: they find the run that has passed.
func (r *tutorialReader) runWorkflow(source string) {
	var workflow struct {
		Jobs map[string]struct{ Steps []struct{ Run string } }
	}
	require.NoError(r.t, yaml.Unmarshal([]byte(source), &workflow))
	r.setenv("RUN_ID=second", "DURATION=1m", "GITHUB_STEP_SUMMARY=summary.md")
	for _, step := range workflow.Jobs["soak"].Steps {
		r.run(0, step.Run+"\n")
	}
}

// outputPattern matches output that has a block's lines in their order. Numbers and
// spacing may differ, and … stands for any text.
func outputPattern(shown string) *regexp.Regexp {
	pattern := regexp.QuoteMeta(strings.TrimSpace(shown))
	pattern = regexp.MustCompile(`\d+(\\\.\d+)?(m\d+s|[ms]\b)?`).ReplaceAllLiteralString(pattern, `[\d.ms]+`)
	pattern = regexp.MustCompile(`\s*(…|\n)[\s…]*`).ReplaceAllLiteralString(pattern, `.*`)
	return regexp.MustCompile(`(?s)` + regexp.MustCompile(` +`).ReplaceAllLiteralString(pattern, ` +`))
}

func repositoryFile(t *testing.T, name string) string {
	content, err := os.ReadFile(filepath.Join("..", name))
	require.NoError(t, err)
	return string(content)
}
