package scaffold

import (
	"bytes"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/base/shell"
	"github.com/longhaul-tests/longhaul/internal/base/text"
)

const byteOrderMark = "\ufeff"

var (
	boundApp      = regexp.MustCompile(`(?m)^(\w+)\s*(:[^=\n]+)?=.*\.bind\(`)
	importsLocust = regexp.MustCompile(`(?m)^(from|import) locust\b`)
	usesCluster   = regexp.MustCompile(`\bray (job|status|list|summary)\b|\bray\.init\b|RAY_ADDRESS|LONGHAUL_SERVE_URL`)
)

func forScript(path string, content []byte, args []string, dir string) (draft, error) {
	if bytes.IndexByte(content, 0) >= 0 {
		return draft{}, fmt.Errorf("%s:1: neither Python nor a shell can read this file: save it as UTF-8", path)
	}
	if len(bytes.TrimSpace(content)) == 0 {
		return draft{}, fmt.Errorf("%s:1: the file is empty", path)
	}
	if bytes.Contains(content, []byte("\r")) && !bytes.Contains(content, []byte("\n")) {
		return draft{}, fmt.Errorf("%s:1: the lines end in CR alone, so a shell would read them as one: save the file with LF", path)
	}
	interpreter := shebang(content)
	isPython := func(word string) bool { return strings.HasPrefix(filepath.Base(word), "python") }
	if strings.EqualFold(filepath.Ext(path), ".py") || slices.ContainsFunc(interpreter, isPython) {
		run := shell.Command([]string{"python", "./" + filepath.Base(path)}, args)
		return draft{kind: "Python script", template: "job.tmpl", Run: run, WorkingDir: relative(dir, filepath.Dir(path))}, checkIsJob(path, content)
	}

	if len(interpreter) == 0 {
		interpreter = []string{"bash"}
	}
	script := relative(dir, path)
	if filepath.IsLocal(script) {
		script = "./" + script // Its name may start with a hyphen.
	}
	d := draft{kind: "shell script", template: "command.tmpl", Run: shell.Command(interpreter, []string{script}, args), UsesRay: usesCluster.Match(content)}
	// No shell takes a byte order mark or CRLF, so the step passes it the text without them.
	text, marked := bytes.CutPrefix(content, []byte(byteOrderMark))
	d.Windows = marked || bytes.Contains(content, []byte("\r\n"))
	if d.Windows {
		cleaned := fmt.Sprintf(`"$(tail -c +%d %s | tr -d '\r')"`, 1+len(content)-len(text), shell.Word(script))
		d.Run = shell.Command(interpreter) + " -c " + cleaned + " " + shell.Command([]string{script}, args)
	}
	return d, nil
}

// checkIsJob refuses Python that only defines things. As a job it would pass, and test nothing.
func checkIsJob(path string, content []byte) error {
	has := func(text string) bool { return bytes.Contains(content, []byte(text)) }
	if has("__main__") {
		return nil
	}
	if found := importsLocust.FindIndex(content); found != nil {
		return fmt.Errorf("%s:%d: this is a locustfile. Give `longhaul init` the URL or the Serve config to test, and then set `tool: locust` and `locustfile` in the load step",
			path, text.LineAt(content, found[0]))
	}
	if all := boundApp.FindAllSubmatchIndex(content, -1); all != nil && has("serve.deployment") && !has("serve.run") {
		last := all[len(all)-1]
		importPath := strings.TrimSuffix(filepath.Base(path), ".py") + ":" + string(content[last[2]:last[3]])
		return fmt.Errorf("%s:%d: this is a Serve app, so `longhaul init` needs its Serve config. Save these lines beside it as serve.yaml, and give that file:\n\napplications:\n  - import_path: %s",
			path, text.LineAt(content, last[0]), scalar(importPath))
	}
	return nil
}

// shebang gives the words after the #! of a first line.
func shebang(content []byte) []string {
	line, _, _ := bytes.Cut(bytes.TrimPrefix(content, []byte(byteOrderMark)), []byte("\n"))
	if words, ok := bytes.CutPrefix(line, []byte("#!")); ok {
		return strings.Fields(string(words))
	}
	return nil
}
