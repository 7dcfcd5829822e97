package ray

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestGistIsTheLastExceptionOnOneLine(t *testing.T) {
	const nested = "The deployment failed to start 3 times in a row. Error:\n\x1b[36mray::ServeReplica.initialize()\x1b[39m (pid=1)\n" +
		"  File \"replica.py\", line 1, in initialize\n    raise RuntimeError(traceback.format_exc()) from None\n" +
		"RuntimeError: Traceback (most recent call last):\n  File \"app.py\", line 7, in __init__\n    load()\n" +
		"app.ModelError: no weights\nin the bucket\n"
	assert.Equal(t, "app.ModelError: no weights in the bucket", Gist(nested))
	assert.Equal(t, "No room for 2 replicas.", Gist("No room\nfor 2 replicas.\n"))
}

func TestLastWordsPassOverPythonsShutdown(t *testing.T) {
	const traceback = "Traceback (most recent call last):\n  File \"a.py\", line 1\n"
	assert.Equal(t, "KeyError: 1", LastWords(traceback+"KeyError: 1\nException ignored in: x\n"+traceback+"RuntimeError: late\n"))
	assert.Equal(t, "two three", LastWords("one\ntwo\n\nthree\n"))
}

func TestLastWordsNameTheProcessThatEndedANode(t *testing.T) {
	log := "ERR scripts.py:1197 -- Some Ray subprocesses exited unexpectedly:\n" +
		"ERR scripts.py:1202 -- \x1b[31m\x1b[1mraylet\x1b[22m\x1b[0m\x1b[31m [exit code=-6]\x1b[0m\n" +
		"INFO scripts.py:1159 -- Standard output is flushed last.\nINFO scripts.py:1164 -- So it ends the log.\n"
	assert.Equal(t, "raylet [exit code=-6]", LastWords(log))
}
