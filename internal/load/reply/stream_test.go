package reply

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/step"
)

func chat(delta, more string) string {
	return `data: {"choices":[{"delta":{` + delta + `},"logprobs":{"content":[]}` + more + "}]}\n\n"
}

var (
	role, token = chat(`"role":"assistant","content":""`, `,"finish_reason":null`), chat(`"content" : "a: \"b\""`, "")
	finish      = chat("", `,"finish_reason":"stop"`)
)

const done = "data: [DONE]\n\n"

// readStream takes the i-th read at the time i, in pieces of a size.
func readStream(kind string, piece int, reads ...string) (Figures, Failure) {
	rules, _ := NewRules("POST", step.Expect{}, nil)
	rules.Stream = kind
	r := rules.NewReader()
	r.Begin(200, nil)
	for i, read := range reads {
		for r.Now = time.Duration(i); read != ""; read = read[min(piece, len(read)):] {
			r.Take([]byte(read[:min(piece, len(read))]))
		}
	}
	failure := r.Judge()
	return r.Figures(), failure
}

func TestTheFiguresOfAStream(t *testing.T) {
	const usage = `data: {"choices":[],"usage":{"completion_tokens": 41,"completion_tokens_details":{}}}` + "\n\n"
	for name, c := range map[string]struct {
		kind                string
		reads               []string
		first, last, tokens int
		fails               string
	}{
		"a chat":                     {"openai", []string{role, token, token, token, finish, done}, 1, 3, 3, ""},
		"comments and empty events":  {"openai", []string{": hi\n\n", "data:\n\n", role + ":\n", token, "event: ping\ndata: 1\n\n", done}, 3, 3, 1, ""},
		"several events in one read": {"openai", []string{role, token + token + token, token + finish + done}, 1, 2, 4, ""},
		"an event across two reads":  {"openai", []string{token[:20], token[20:], finish}, 1, 1, 1, ""},
		"several tokens in a chunk":  {"openai", []string{token, token, finish, usage, done}, 0, 1, 41, ""},
		"a completion":               {"openai", []string{`data: {"choices":[{"text":"a","finish_reason":"length"}]}` + "\n\n"}, 0, 0, 1, ""},
		"a chat that is read as SSE": {"sse", []string{role, token, finish}, 1, 1, 1, ""},
		"plain events":               {"sse", []string{"data: a\ndata: b\n\n", "data: c\n\n"}, 0, 1, 2, ""},
		"JSON lines":                 {"lines", []string{"\n", "{\"a\": 1}\n", "[2]"}, 1, 2, 2, ""},

		"no end":                  {"openai", []string{role, token}, 1, 1, 1, "no finish_reason and no [DONE]"},
		"an end within a text":    {"openai", []string{chat(`"content":"\"finish_reason\":\"stop\""`, "")}, 0, 0, 1, "no finish_reason"},
		"no content":              {"openai", []string{role, finish, done}, 0, 0, 0, "no event that has content"},
		"an abort":                {"openai", []string{token, chat("", `,"finish_reason":"abort"`), done}, 0, 0, 1, "an error event"},
		"garbage":                 {"openai", []string{"data: {\"content\":\"a\"\n\n", done}, 0, 0, 0, "not JSON"},
		"a reply that is not one": {"openai", []string{`{"choices":[{"text":"a"}]}`}, 0, 0, 0, "in the middle of an event"},
		"half a line":             {"lines", []string{"1\n", `{"a":`}, 0, 0, 1, "not JSON"},
		"an error line":           {"lines", []string{`{"error":"no"}`}, 0, 0, 0, "an error event"},
	} {
		for _, lineEnd := range []string{"\n", "\r\n", "\r"} {
			var reads []string
			for _, read := range c.reads {
				reads = append(reads, strings.ReplaceAll(read, "\n", lineEnd))
			}
			for _, piece := range []int{1, 7, 1000} {
				figures, failure := readStream(c.kind, piece, reads...)
				assert.Equal(t, []int{c.first, c.last, c.tokens}, []int{int(figures.First), int(figures.Last), int(figures.Tokens)}, name)
				assert.Contains(t, failure.Detail, c.fails, name)
				assert.Equal(t, c.fails == "", failure.Cause == "", "%s: %s", name, failure.Detail)
			}
		}
	}
}

// No way of cutting a stream changes what it says, and no text within an event can pass for one of its keys.
func FuzzStream(f *testing.F) {
	for _, seed := range []string{role + token + finish + done, "\ufeffdata: a\r\n\r\n", "{\"a\":1}\n2", "event: error\ndata\n\n", `","error":1,"`} {
		f.Add(seed, uint8(3))
	}
	f.Fuzz(func(t *testing.T, text string, piece uint8) {
		for _, kind := range []string{step.StreamSSE, step.StreamOpenAI, step.StreamLines} {
			whole, failure := readStream(kind, len(text), text)
			cut, cutFailure := readStream(kind, int(piece)+1, text)
			require.Equal(t, whole, cut)
			require.Equal(t, failure, cutFailure)
		}
		content, _ := json.Marshal(text)
		require.Equal(t, event{hasContent: text != ""}, scanEvent([]byte(`{"content":`+string(content)+"}")))
		require.Equal(t, event{}, scanEvent([]byte(`{"id":`+string(content)+"}")))
	})
}
