package starter

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestARunMatchesOnlyTheSameShippedCode(t *testing.T) {
	dir := t.TempDir()
	prepareWith := func(name, content string) *Prepared {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
		prepared, err := Prepare(Test{Name: filepath.Join(dir, "test.yaml"), Results: filepath.Join(dir, "out")})
		require.NoError(t, err)
		return prepared
	}
	prepareWith("test.yaml", "steps: [command: {run: sh check.sh, working_dir: .}]")
	run := prepareWith("check.sh", "exit 0").plan.NewRecord("id", 1, nil, time.Now())

	assert.NoError(t, prepareWith("out/id/result.json", "{}").Matches(run), "the run's own results lie in the folder")
	assert.ErrorContains(t, prepareWith("check.sh", "exit 1").Matches(run), "another version")
}
