package serveconfig

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

const twoApps = `http_options: {port: 8000}
applications:
  - &first
    name: 2024
    import_path: a:b
    args: {since: 2026-01-31, weights: {1: 0.5}, warm: yes, answer: "no"}
  - {<<: *first, name: second}
`

func TestAConfigIsReadAsServeReadsIt(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(twoApps, "\n", "\r\n"))
	require.NoError(t, err)
	args := map[string]any{"since": "2026-01-31", "weights": map[string]any{"1": 0.5}, "warm": true, "answer": "no"}
	for _, text := range []string{twoApps, "\ufeff---\n" + twoApps + "---\n", utf16} {
		config, err := Parse("serve.yaml", []byte(text))
		require.NoError(t, err)
		assert.Equal(t, Config{
			Options:      map[string]any{"http_options": map[string]any{"port": 8000}},
			Applications: []App{{"name": "2024", "import_path": "a:b", "args": args}, {"name": "second", "import_path": "a:b", "args": args}},
		}, config)
	}
}

func TestErrorsNameTheLineAndTheCause(t *testing.T) {
	const app = "applications:\n  - import_path: a:b\n"
	for _, c := range []struct{ text, want string }{
		{"# nothing\n", "1: the file is empty"},
		{"- a\n", "1: the file has no list of applications"},
		{"applications: a:b\n", "1: the file has no list of applications"},
		{"application:\n  - import_path: a:b\n", "1: unknown field application: did you mean applications?"},
		{"import_path: a:b\n", "1: this is Serve's old form"},
		{"apiVersion: ray.io/v1\nkind: RayService\n", "1: this is a Kubernetes manifest"},
		{app + "   name: a\n", "3: not valid YAML: this line is not indented like the others"},
		{app + "\tname: a\n", "3: not valid YAML: a tab indents this line"},
		{app + "    import_path: c:d\n", "3: import_path is given twice, first on line 2"},
		{app + "  - c:d\n", "3: the application has no import_path"},
		{app + "  - import_path: c:d\n", `3: the application on line 2 is named "default" too`},
		{app + "    args: {most: .inf}\n", "3: Serve's API cannot take the number .inf"},
		{app + "    name: gr\xf6\xdfe\n", "3: the text is not UTF-8"},
		{app + "---\n" + app, "4: a second document starts here"},
		{app + strings.Repeat("#", maxSize), "1: a Serve config is at most 1 MiB"},
	} {
		_, err := Parse("serve.yaml", []byte(c.text))
		assert.ErrorContains(t, err, "serve.yaml:"+c.want)
	}
}

func FuzzServeConfig(f *testing.F) {
	f.Add([]byte(twoApps))
	f.Add([]byte(`{"applications": [{"import_path": "a:b", "name": "\ud83d\ude80", "args": {"n": [1e3, null]}}]}`))
	f.Add([]byte("x: &x [{import_path: !!str a}]\n<<: [{applications: *x}]\ny: |\n  ! z\n"))
	f.Fuzz(func(t *testing.T, content []byte) {
		config, err := Parse("f", content)
		if err != nil {
			require.Regexp(t, `^f:[1-9]\d*: `, err.Error())
			return
		}
		require.NotEmpty(t, config.Applications)
		_, err = json.Marshal(config)
		require.NoError(t, err)
	})
}

func TestAFloatStaysOneThroughJSON(t *testing.T) {
	config, err := Parse("serve.yaml", []byte("applications: [{import_path: 'a:b', args: {a: 2.0, b: 2, c: 1.0e+3}}]"))
	require.NoError(t, err)
	app := config.Applications[0]
	for range 2 { // Serve gives an app's config back, to be sent again beside the next.
		encoded, err := json.Marshal(app)
		require.NoError(t, err)
		assert.Contains(t, string(encoded), `{"a":2.0,"b":2,"c":1000.0}`)
		require.NoError(t, json.Unmarshal(encoded, &app))
	}
}
