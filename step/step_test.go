package step_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/workflow"

	"github.com/longhaul-tests/longhaul/step"
)

func TestDurationsAsPeopleTypeThem(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"90s": 90 * time.Second, "1h30m": 90 * time.Minute, "1h 30m": 90 * time.Minute, "1.5h": 90 * time.Minute, "2d": 48 * time.Hour,
		"5 min": 5 * time.Minute, " 10 Seconds ": 10 * time.Second, "10ms": 10 * time.Millisecond, "0": 0, "forever": step.Forever.Std(),
	} {
		var d, again step.Duration
		require.NoError(t, d.UnmarshalText([]byte(text)), text)
		assert.Equal(t, want, d.Std(), text)
		require.NoError(t, again.UnmarshalText([]byte(d.String())))
		assert.Equal(t, d, again)
	}
	for text, want := range map[string]string{
		"30": "has no unit", "": "not a duration", "-5s": "not a duration", "1h30": "not a duration", "1,5h": "not a duration",
		"5 weeks": "not a duration", "inf": "not a duration", "400d": "longer than a year",
	} {
		assert.ErrorContains(t, new(step.Duration).UnmarshalText([]byte(text)), want, text)
	}
}

func TestARegistryRefusesNamesThatATestFileCouldNotUse(t *testing.T) {
	kind := func(name string) step.Kind {
		return step.NewKind(name, func(workflow.Context, step.Handle, struct{}) (step.Output, error) { return step.Output{}, nil })
	}
	for _, name := range []string{"", "Load", "a.b", "parallel", "timeout", "twice"} {
		_, err := step.NewRegistry(kind("twice"), kind(name))
		assert.Error(t, err, name)
	}
}

func TestPipTakesARequirementsFile(t *testing.T) {
	job := step.Job{Run: "true", WorkingDir: "code", RuntimeEnv: map[string]any{"pip": "deps/all.txt"}}
	o := step.Outline{ReadFile: func(path step.Path) ([]byte, error) {
		assert.EqualValues(t, "code/deps/all.txt", path)
		return []byte("\ufeff# Tools\r\nnumpy==2.2 \\\r\n  --hash=sha256:ab  # why\r\n\r\n-r base.txt\r\ngit+https://host/x#egg=x"), nil
	}}
	job.Outline(&o)
	assert.Empty(t, o.Problems)
	assert.Equal(t, []any{"numpy==2.2 --hash=sha256:ab", "-r ${RAY_RUNTIME_ENV_CREATE_WORKING_DIR}/deps/base.txt", "git+https://host/x#egg=x"}, job.RuntimeEnv["pip"])
}
