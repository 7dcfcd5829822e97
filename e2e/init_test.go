package e2e

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestWhatInitWritesForAURLRuns(t *testing.T) {
	defer light(t)()
	u := newUser(t)
	const value = `it's "é" ${HOME} ${{ 1 }}`
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/a b" || r.URL.Query().Get("q") != value {
			http.Error(w, r.RequestURI, http.StatusNotFound)
		}
	}))
	defer service.Close()

	u.expect(0, "init", service.URL+"/a b?q="+value)
	record := u.verdict(0, "run", "url-test.yaml", "--set", "duration=3s", "--set", "max_p99_ms=60000")
	assert.Positive(t, metric(t, record, "traffic", "requests"))
	assert.Len(t, record.Gates, 2)
}

func TestWhatInitWritesForAShellScriptRuns(t *testing.T) {
	defer light(t)()
	u := newUser(t)
	const argument = `it's "é" #1 $(touch ran) ${{ 1 }}`
	script := u.write("my scripts/it's #1 ${x}.sh", "#!/bin/sh\r\nprintf %%s \"$1\" > argument\r\necho '{\"n\": 7}' > \"$TEST_OUTPUT_JSON\"\r\n")

	u.expect(0, "init", script, "--output", "test.yaml", "--", argument)
	assert.EqualValues(t, 7, metric(t, u.verdict(0, "run", "test.yaml"), "script", "n"))
	assert.Equal(t, argument, u.read("argument"))
}
