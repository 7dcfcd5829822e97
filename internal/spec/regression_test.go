package spec_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheFormsOfNoRegression(t *testing.T) {
	for text, want := range map[string]string{
		"no_regression: {last: 10}":               `{"last": 10}`,
		"gates: [no_regression: 5]":               `{"last": 5}`,
		"no_regression:":                          `{}`,
		"no_regression: true":                     `{}`,
		"no_regression: ${{ on }}":                `null`,
		"no_regression: {baseline: a, accept: b}": `{"baseline": ["a"], "accept": [{"run": "b"}]}`,
		"no_regression: {min_effect: 2.5%, metrics: {p99: {threshold: 0.3}}, ignore: x, accept: [{run: 412, metrics: p99}]}": `{
			"min_effect": "2.5%", "metrics": {"p99": {"threshold": "30%"}}, "ignore": ["x"], "accept": [{"run": "412", "metrics": ["p99"]}]}`,
	} {
		plan, err := resolve("params: {on: false}\nsteps: [command: x]\n"+text, "")
		require.NoError(t, err, text)
		got, err := json.Marshal(plan.NoRegression)
		require.NoError(t, err)
		assert.JSONEq(t, want, string(got), text)
	}
}

func TestTheMistakesInNoRegression(t *testing.T) {
	for text, want := range map[string]string{
		"no_regression: 0":                            "no_regression.last must be from 1 to 200",
		"no_regression: {last: 3, baseline: [a]}":     "no_regression takes last or baseline, not both",
		"no_regression: {baseline: []}":               "no_regression.baseline must be a list of 1 to 200 run ids",
		"no_regression: {min_effect: 5}":              "no_regression.min_effect: 5 is ambiguous: write 5%",
		"no_regression: {threshold: -5%}":             "no_regression.threshold: cannot be negative",
		"no_regression: {accept: [reason: faster]}":   "no_regression.accept needs the id",
		"no_regression: {per: users}":                 "no_regression.per: there is no param users",
		"no_regression: {lsat: 3}":                    "unknown field lsat in no_regression: did you mean last?",
		"gates: [no_regression: 1, no_regression: 2]": "no_regression is given twice",
	} {
		_, err := resolve("steps: [command: x]\n"+text, "")
		assert.ErrorContains(t, err, "t.yaml:2: "+want)
	}
}
