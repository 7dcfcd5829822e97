package spec_test

import (
	"encoding/json"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/step"
)

func TestTheFieldsOfRequestsAndReplies(t *testing.T) {
	const source = `
params: {more: [c, d]}
steps:
  - warm_up:
      url: http://host/?q=a b
      status: [200, 4xx]
      request_body_file: app/serve.yaml
      headers: {A: [b, {env: KEY}], B: ["${{ more }}", e]}
  - check: {url: "http://host", status: 302}
`
	plan, err := resolve(source, "")
	require.NoError(t, err)
	assert.NoError(t, editor(t)(source))
	warmUp := configOf[step.WarmUp](t, plan.Steps[0])
	assert.Equal(t, step.Statuses{"200", "4xx"}, warmUp.Statuses)
	assert.Equal(t, []step.HeaderLine{
		{Name: "A", Text: "b"}, {Name: "A", Env: "KEY"}, {Name: "B", Text: "c"}, {Name: "B", Text: "d"}, {Name: "B", Text: "e"},
	}, warmUp.HeaderLines())
	assert.Equal(t, []string{"KEY"}, warmUp.Secrets())
	assert.Equal(t, []string{"app/serve.yaml"}, plan.Files)
	assert.Equal(t, step.Statuses{"302"}, configOf[step.Check](t, plan.Steps[1]).Statuses)
}

func TestAStoredStatusMayBeANumber(t *testing.T) {
	var check step.Check
	require.NoError(t, json.Unmarshal([]byte(`{"url": "/", "status": 404}`), &check))
	assert.Equal(t, step.Statuses{"404"}, check.Statuses)
}

func TestWrongRulesForRepliesAreRefused(t *testing.T) {
	files := fstest.MapFS{"bodies/large.bin": {Data: make([]byte, 1<<20)}}
	for fields, message := range map[string]string{
		"status: [200, 20x]":             `status: must be from 100 to 599, or a class like 2xx, not "20x"`,
		"status: []":                     "status: needs at least one",
		"assert: jsn.x == nil":           "assert: unknown name jsn",
		"assert: $env.jsn == nil":        "assert: unknown name $env",
		"assert: true":                   "assert: it reads nothing of the reply",
		`assert: '"json" != ""'`:         "assert: it reads nothing of the reply",
		"assert: status":                 "assert: it must give true or false",
		`assert: status == "200"`:        "assert: invalid operation",
		"assert: json.x ==":              "assert: unexpected token",
		"headers: {A: []}":               "headers.A: needs a value",
		`headers: {A: [b, "c\nd"]}`:      "headers: the value of A has a line break",
		"headers: {A: {next: b}}":        "unknown field next",
		"headers: {Host: a, host: b}":    "headers: a request has only one Host",
		"request_body_file: missing.bin": "request_body_file: missing.bin does not exist",
		"request_body_file: bodies":      "request_body_file: read bodies",

		"request_body_file: bodies/large.bin, request_body: a": "request_body_file: cannot stand beside request_body",
		"request_body_file: bodies/large.bin, on: pod":         "request_body_file: can have at most 1000 KiB",
	} {
		_, err := resolveWith(files, "cluster: kuberay\nsteps: [load: {url: /, duration: 1s, "+fields+"}]", "")
		assert.ErrorContains(t, err, "t.yaml:2: ", fields)
		assert.ErrorContains(t, err, message, fields)
	}
	_, err := resolve("steps: [warm_up: {url: 'http://host', blocking: false, contains: a}]", "")
	assert.ErrorContains(t, err, "contains: no reply is judged")
}
