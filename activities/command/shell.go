package command

import (
	"os/exec"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
)

// shellName is the script's $0. The shell begins its own complaints with it, which tells
// them from those of a script that it calls.
const shellName = "longhaul-command"

// shellArgs runs a script as CI systems do: the first command that fails ends it.
func shellArgs(script string) []string {
	if bash, err := exec.LookPath("bash"); err == nil {
		return []string{bash, "--noprofile", "--norc", "-eo", "pipefail", "-c", script, shellName}
	}
	return []string{"/bin/sh", "-ec", script, shellName}
}

// mistake gives the shell's complaint if it could not parse the script, or not find or
// execute a program that the script itself names. The exit code alone may be the product's.
func mistake(code int, log string) (complaint string) {
	const misuse, notExecutable, notFound = 2, 126, 127
	for line := range strings.Lines(disk.Tail(log, 4096)) {
		text, own := strings.CutPrefix(strings.TrimSpace(line), shellName+": ")
		if own && (code == notFound || code == notExecutable || code == misuse && unparsed(text)) {
			complaint = strings.TrimPrefix(text, "-c: ")
		}
	}
	return strings.ToValidUTF8(complaint, "")
}

func unparsed(complaint string) bool {
	return strings.Contains(complaint, ": Syntax error") || strings.HasPrefix(complaint, "-c: ") && !strings.Contains(complaint, ": `")
}
