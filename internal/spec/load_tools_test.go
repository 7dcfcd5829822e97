package spec_test

import (
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
)

func TestWhatAToolWouldChangeIsRefused(t *testing.T) {
	files := fstest.MapFS{"body": {Data: []byte("x")}, "users.py": {Data: []byte("x")}}
	const own = "tool: locust, locustfile: users.py, "
	for fields, want := range map[string]string{
		"tool: hey, headers: {user-agent: mine}":                           "would put its own name into User-Agent",
		"tool: hey, headers: {a.b: c}":                                     "cannot send a header named",
		"tool: hey, request_body: x":                                       "give a Content-Type",
		"tool: hey, request_body_file: body":                               "give a Content-Type",
		"tool: hey, request_body_file: body, headers: {content-type: a/b}": "",
		"tool: hey, contains: x":                                           "contains: hey cannot honour this",
		"tool: hey, insecure: false":                                       "never checks certificates",
		"tool: hey, query: {key: {env: KEY}}":                              "query: hey would show a value from the environment in the process list",
		"tool: wrk, query: {key: {env: KEY}}":                              "query: wrk would show a value from the environment in the process list",
		"tool: wrk, query: {key: [a, b]}":                                  "",
		own + "query: {key: a}":                                            "the locustfile decides this",
		"tool: hey, status: 429":                                           "",
		"tool: wrk, assert: status == 200":                                 "assert: wrk cannot honour this",
		"tool: wrk, request_body_file: body":                               "request_body_file: wrk cannot honour this",
		"tool: wrk, status: 200":                                           "wrk tells no statuses apart",
		"tool: wrk, status: [2xx, 3xx], headers: {User-Agent: mine}":       "",
		"tool: wrk, headers: {A: [b, c]}":                                  "only one value of A",
		"tool: wrk, headers: {A: ''}":                                      "with no value",
		"tool: wrk, headers: {Content-Length: '5'}":                        "decides Content-Length",
		"tool: locust, assert: status == 200":                              "assert: Locust cannot honour this",
		"tool: locust, args: [--mine]":                                     "args: needs a locustfile",
		own + "contains: x":                                                "the locustfile decides this",
		own + "args: [--run-time=1s]":                                      "would change how longhaul runs Locust",
		own + "args: [-u, '5']":                                            "would change how longhaul runs Locust",
		own + "args: [--tags, a, --users-file=b, --worker-name=c]":         "",
	} {
		_, err := resolveWith(files, "steps: [load: {url: 'http://127.0.0.1/', duration: 1s, "+fields+"}]", "")
		if want == "" {
			assert.NoError(t, err, fields)
		} else {
			assert.ErrorContains(t, err, want, fields)
		}
	}
}
