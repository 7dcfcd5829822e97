package yamlfile

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	_ "github.com/longhaul-tests/longhaul/internal/base/seeded"
)

func TestProblemsAreOnTheirLineInPlainWords(t *testing.T) {
	const above = "name: a\nsteps:\n  - load:\n      url: /\n      rate: 1\n"
	for text, want := range map[string]string{
		above + "     skip: 1s\n":             "6: not valid YAML: this line is not indented like the others",
		above + "       skip: 1s\n":           "6: not valid YAML: this line is indented too far",
		above + "      body: a: b\nteam: a\n": `6: not valid YAML: this line is indented too far, or has a value with ": "`,
		above + "      skip:1s\nteam: a\n":    "6: not valid YAML: put a space after the colon",
		above + "      skip\nteam: a\n":       "6: not valid YAML: a key needs a colon",
		above + "      body: \"a\nteam: a\n":  "6: not valid YAML: a quote that opens here",
		above + "      body: \"C:\\dir\"\n":   "6: not valid YAML: within double quotes a backslash",
		above + "      on: [a\nteam: a\n":     "6: not valid YAML: a comma or the closing ] is missing",
		above + "      body: *b\nteam: a\n":   "6: not valid YAML: *b has no anchor &b above it",
		above + "      body: *.txt\n":         "6: not valid YAML: put quotes around a value that starts with * or &",
		above + "      body: @file\n":         "6: not valid YAML: put quotes around a value that starts with @",
		above + "      body: \x1b[0m\na: b\n": "6: not valid YAML: this line has a control character",
		above + "<<<<<<< HEAD\nteam: a\n":     "6: not valid YAML: this line is left from a merge conflict",
		above + "      rate: 2\n":             "6: rate is given twice, first on line 5",
		above + "      rate2: {{ r }}\n":      "6: a key must be plain text, not a mapping",
		above + "      <<: 5\n":               "6: << merges mappings",
		above + "  - é: ! grep -q bad log\n":  `6: YAML drops the ! before "grep -q bad log"`,
		above + "  - !include more.yaml\n":    "6: YAML reads !include as a tag",
		"{\n\"a\": 1\n\"b\": 2}":              `3: not valid JSON: invalid character '"' after object key:value pair`,
		"{\r\"a\": 1,\r\n\"a\": 2}":           "3: a is given twice, first on line 2",
		"// note\n{\n\"a\": 1}":               "1: not valid JSON: JSON has no comments",
	} {
		_, problems := Parse(text)
		if assert.Len(t, problems, 1, text) {
			assert.ErrorContains(t, problems[0].In("f"), "f:"+want, text)
		}
	}
}

func TestAnExclamationMarkWithinAValueIsFine(t *testing.T) {
	_, problems := Parse("a: '! b'\nc: d != e\nf: |\n  ! g\nh: !!str 2.10\n")
	assert.Empty(t, problems)
}

func TestLimits(t *testing.T) {
	laughs := "a0: &a0 [x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 20; i++ {
		laughs += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 8))
	}
	for _, c := range []struct{ text, want string }{
		{laughs, "f:6: with its aliases expanded, the file has more than 100000 values"},
		{"a: &a [*a]", "f:1: with its aliases expanded, the file has more than 50 levels"},
		{"a: &a " + strings.Repeat("x", 100_000) + "\nb: [" + strings.Repeat("*a,", 11) + "]", "f:2: with its aliases expanded, the file has more than 1 MiB of text"},
		{strings.Repeat("[", 52) + strings.Repeat("]", 52), "f:1: the file has more than 50 levels"},
		{strings.Repeat("[", 20_000), "f:1: the file has more than 50 levels"},
	} {
		roots, problems := Parse(c.text)
		assert.Empty(t, roots)
		require.Len(t, problems, 1)
		assert.EqualError(t, problems[0].In("f"), c.want)
	}
}

func TestOwnKeysWinOverMergedOnesAndEarlierOverLater(t *testing.T) {
	roots, problems := Parse("- &a {x: a, y: a}\n- &b {<<: *a, y: b, z: b}\n- {<<: [*b, {z: c, w: c}], x: own}")
	require.Empty(t, problems)
	got := map[string]string{}
	keys, values := Entries(roots[0].Content[2])
	for i, key := range keys {
		got[key.Value] = values[i].Value
	}
	assert.Equal(t, map[string]string{"x": "own", "y": "b", "z": "b", "w": "c"}, got)
}

func TestAnyJSONTextIsReadAsItIs(t *testing.T) {
	roots, problems := Parse("{\"a\": \"\\ud83d\\ude80 \u0085 \x7f\"}")
	require.Empty(t, problems)
	assert.Equal(t, "🚀 \u0085 \x7f", roots[0].Content[1].Value)
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.MapOf(rapid.String(), rapid.SliceOfN(rapid.String(), 1, 3)).Draw(t, "value")
		text, err := json.MarshalIndent(want, "", "\t")
		require.NoError(t, err)
		roots, problems := Parse(string(text))
		require.Empty(t, problems)
		var got map[string][]string
		require.NoError(t, roots[0].Decode(&got))
		assert.Equal(t, want, got)
	})
}
