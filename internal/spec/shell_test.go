package spec

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// fillScript puts value in the place of each @.
func fillScript(script, value string) (string, error) {
	texts := strings.Split(script, "@")
	values := make([]string, len(texts)-1)
	for i := range values {
		values[i] = value
	}
	return joinShell(texts, values)
}

func TestAValueIsOneWordWhereverItStands(t *testing.T) {
	const value = "it's  \"*\" $(echo x)"
	for script, want := range map[string]string{
		"printf '<%s>' \"`printf '[%s]' @`\"":                      "<[@]>",
		"printf '<%s>' $'\\'@\\t'":                                 "<'@\t>",
		"printf '<%s>' \"$(case a in a) printf '[%s]' @;; esac)\"": "<[@]>",
		"cat <<A <<B\n@\nA\n@ $(printf '[%s]' @)\nB":               "@ [@]\n",
		"cat <<A; printf '<%s>' @ '@'\n@\nA":                       "@\n<@><@>",
		"echo $((1<<n)); echo é\nprintf '<%s>' @":                  "1\né\n<@>",
		"true;# it's\nprintf '<%s>' @":                             "<@>",
	} {
		filled, err := fillScript(script, value)
		require.NoError(t, err, script)
		output, err := exec.Command("bash", "-ec", filled).CombinedOutput()
		require.NoError(t, err, "%s", output)
		assert.Equal(t, strings.ReplaceAll(want, "@", value), string(output), script)
	}
}

func TestAValueThatCannotBePlacedIsRefused(t *testing.T) {
	for script, want := range map[string]string{
		"cat <<'A'\n@\nA":   "within a quoted here-document",
		"cat <<\\A\n@\nA":   "within a quoted here-document",
		"true\necho 'a' '@": "the script has a syntax error at 2:10",
	} {
		_, err := fillScript(script, "a b")
		assert.ErrorContains(t, err, want, script)
		_, err = fillScript(script, "plain")
		assert.NoError(t, err, script)
	}
}
