package secret

import (
	"encoding/json"
	"html"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func knowOnly(t *testing.T, values ...string) {
	t.Cleanup(func() { known.entries = nil })
	for _, value := range values {
		Add(value)
	}
}

func TestEverySpellingIsMasked(t *testing.T) {
	const value = `/k3y "a\b"&<é😀>+$x%41=z`
	knowOnly(t, value+"\n")
	unquoted := func(text string) string { return text[1 : len(text)-1] }
	inJSON := func(text string) string {
		encoded, _ := json.Marshal(text)
		return unquoted(string(encoded))
	}
	for _, spelled := range []string{
		value, url.QueryEscape(value), url.PathEscape(value), strings.ToLower(url.QueryEscape(value)), url.QueryEscape(url.PathEscape(value)),
		inJSON(value), inJSON(inJSON(value)), unquoted(strconv.Quote(inJSON(value))), unquoted(strconv.QuoteToASCII(value)), html.EscapeString(value),
		`\/k3y \"a\\b\"&<\u00e9\ud83d\ude00>+${0_LONGHAUL_DOLLAR}x%41=z`,
	} {
		assert.Equal(t, "got ***, twice ******.", Mask("got "+spelled+", twice "+spelled+spelled+"."), spelled)
	}
}

func TestPartsOfASecretAreMasked(t *testing.T) {
	knowOnly(t, "Bearer tok/0123456789", "first-line-of-key\nsecond-line-of-key", "0123456789-overlap")
	for text, want := range map[string]string{
		"no such token tok/0123456789":      "no such token ***",
		"last: second-line-of-key":          "last: ***",
		"tok/0123456789-overlap":            "***",
		`status 401, "bad tok/0123"… again`: `status 401, "bad ***"… again`,
		"bad tok%2…":                        "bad ***…",
		"ends with tok/01":                  "ends with ***",
		"…line-of-key and on":               "…*** and on",
		"…line-of…":                         "…***…",
		"a token, and a second-line":        "a token, and a ***",
		"a second-line of text":             "a second-line of text",
	} {
		assert.Equal(t, want, Mask(text))
	}
}

func TestAGuardedSecretCannotBeGuessedByItsPieces(t *testing.T) {
	knowOnly(t)
	t.Setenv("RAY_JOB_HEADERS", `{"Authorization": "Bearer worker-token"}`)
	t.Setenv("AWS_SECRET_ACCESS_KEY", "test")
	AddCredentials()
	assert.Equal(t, "a test: *** worker-to… …r-token", Mask("a test: worker-token worker-to… …r-token"))
}

func TestAShortSecretBreaksNothing(t *testing.T) {
	knowOnly(t, "1", "A", "body")
	assert.Equal(t, `key ***\n*** status 401 after 1.5 s at 12:1`, Mask(`key 1\n1 status 401 after 1.5 s at 12:1`))
	const row = "1,GET,/?key=body,1,N/A\n"
	assert.Equal(t, "1,GET,/?key=***,1,N/A\n", MaskTable(row, 0, len(row)))

	const line = `{"to":1, "id":"1","latency":"HIST/1/A","errors":{"body":1},"params":{"note":"A"},"examples":{"body":"not \"%s\""},"metrics":{"1":[1,"%s"]},"pod":"A"}` + "\n"
	assert.Equal(t, strings.Repeat(strings.ReplaceAll(line, "%s", "***"), 2), string(MaskJSON([]byte(strings.Repeat(strings.ReplaceAll(line, "%s", "A"), 2)))))
}

func TestATokenIsForgottenWithItsFile(t *testing.T) {
	knowOnly(t)
	first, second := filepath.Join(t.TempDir(), "a"), filepath.Join(t.TempDir(), "b")
	require.NoError(t, os.WriteFile(first, []byte("FIRSTTOKEN"), 0o600))
	require.NoError(t, os.WriteFile(second, []byte("SECONDTOKEN"), 0o600))
	AddFile(first)
	require.NoError(t, os.Remove(first))
	assert.Equal(t, "*** SECONDTOKEN", Mask("FIRSTTOKEN SECONDTOKEN"))
	AddFile(second)
	assert.Equal(t, "FIRSTTOKEN ***", Mask("FIRSTTOKEN SECONDTOKEN"))
}

func FuzzMaskKeepsJSONValid(f *testing.F) {
	f.Add(`a"\`, `x\u00`)
	f.Fuzz(func(t *testing.T, value, text string) {
		knowOnly(t, value)
		encoded, _ := json.Marshal(map[string]any{"reason": text + value + text, "metrics": map[string]int{value: 1}})
		assert.True(t, json.Valid(MaskJSON(encoded)))
	})
}

func TestAMetricThatEndsAsASecretBeginsIsLeftAlone(t *testing.T) {
	knowOnly(t, "password123")
	assert.JSONEq(t, `{"metrics": {"result": "pass", "key": "***"}}`, string(MaskJSON([]byte(`{"metrics": {"result": "pass", "key": "password123"}}`))))
}
