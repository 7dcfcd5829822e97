package child

import (
	"context"
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/catalog"
	"github.com/longhaul-tests/longhaul/step"
	"github.com/longhaul-tests/longhaul/workflows"
)

type ownConfig struct {
	Names  []string
	Weight map[string]float64 `json:"weight"`
}

func ownKind(name string) step.Kind {
	return step.NewActivityKind(name, func(context.Context, step.Env, ownConfig) (step.Output, error) { return step.Output{}, nil })
}

func TestATypedConfigReachesItsStepAsItWas(t *testing.T) {
	text := "a ${{ 1 + 1 }} \"b\" 'c' \\ }} <&>\n\t# é \u0085 \u2028 \x7f 🙂 "
	command := step.Command{Run: step.Shell(text), Env: map[string]string{"A": text, "B": "010", "C": "null", "D": text[14:]}}
	own := ownConfig{Names: []string{text, "2.10"}, Weight: map[string]float64{"a": 1e-9, "zero": 0}}
	warmUp := &step.WarmUp{Request: step.Request{URL: "http://host/?a=b"}, Blocking: new(false), Interval: step.Duration(90 * time.Second)}
	req, err := requestOf([]any{command, own, warmUp}, []step.Kind{ownKind("own")})
	require.NoError(t, err)
	kinds, err := workflows.Kinds(ownKind("own"))
	require.NoError(t, err)
	plan, err := catalog.Resolve(req, kinds)
	require.NoError(t, err)

	warmUp.Method, warmUp.RequestTimeout, warmUp.Requests, warmUp.On = "GET", step.Duration(10*time.Second), 1, "worker" // The defaults.
	for i, config := range []any{command, own, warmUp} {
		want, err := json.Marshal(config)
		require.NoError(t, err)
		assert.JSONEq(t, string(want), string(plan.Steps[i].Config))
	}
}

func TestAChecksStatusAndRepeatedHeadersReachItsStep(t *testing.T) {
	headers := map[string]step.Header{"A": step.Header{Text: "1"}.With(step.Header{Env: "B"})}
	req, err := requestOf([]any{step.Check{Request: step.Request{URL: "http://host/", Headers: headers}, Status: 302, Body: new("")}}, nil)
	require.NoError(t, err)
	kinds, err := workflows.Kinds()
	require.NoError(t, err)
	plan, err := catalog.Resolve(req, kinds)
	require.NoError(t, err)
	var check step.Check
	require.NoError(t, json.Unmarshal(plan.Steps[0].Config, &check))
	assert.Equal(t, step.Statuses{"302"}, check.Statuses)
	assert.Equal(t, headers, check.Headers)
}

func TestAWrongConfigIsNamed(t *testing.T) {
	_, err := requestOf([]any{ownConfig{}}, nil)
	assert.ErrorContains(t, err, "child.ownConfig is the config of no kind")
	_, err = requestOf([]any{ownConfig{}}, []step.Kind{ownKind("one"), ownKind("two")})
	assert.ErrorContains(t, err, "config of one and two")

	req, err := requestOf([]any{step.Sleep{Duration: 1}, step.Check{}}, nil)
	require.NoError(t, err)
	kinds, err := workflows.Kinds()
	require.NoError(t, err)
	_, err = catalog.Resolve(req, kinds)
	assert.ErrorContains(t, err, "steps:2: check: url is required")
}
