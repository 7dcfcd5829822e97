package reply

import (
	"bytes"
	"cmp"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/step"
)

const (
	events  = "Content-Type: Text/Event-Stream; charset=utf-8\n"
	gzipped = "content-encoding: GZIP\n"
)

func packed(coding, text string) string {
	var out bytes.Buffer
	raw, _ := flate.NewWriter(&out, flate.BestSpeed)
	w := map[string]io.WriteCloser{"gzip": gzip.NewWriter(&out), "zlib": zlib.NewWriter(&out), "raw": raw}[coding]
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return out.String()
}

// example is a reply, its rules, and its failure: none, if there is no cause.
type example struct {
	method        string
	expect        step.Expect
	want          *string
	status        int
	header, body  string
	cause, detail string
}

// check feeds the reply in pieces of several sizes, to one Reader.
func (e example) check(t *testing.T) {
	rules, err := NewRules(e.method, e.expect, e.want)
	require.NoError(t, err)
	r := rules.NewReader()
	for _, piece := range []int{len(e.body) + 1, len(e.body)/5000 + 1, 1 << 16} {
		r.Begin(cmp.Or(e.status, 200), []byte(e.header))
		for data := range slices.Chunk([]byte(e.body), piece) {
			r.Take(data)
		}
		failure := r.Judge()
		assert.Equal(t, e.cause, failure.Cause, failure.Detail)
		assert.Contains(t, failure.Detail, e.detail)
		assert.Less(t, len(failure.Detail), 1000)
	}
}

func checkAll(t *testing.T, examples map[string]example) {
	for name, e := range examples {
		t.Run(name, e.check)
	}
}

func TestStatuses(t *testing.T) {
	listed := step.Expect{Statuses: step.Statuses{"302", "4xx"}}
	checkAll(t, map[string]example{
		"2xx":              {status: 204},
		"a redirect":       {status: 307, header: "location: /predict\n", cause: "status 307", detail: `a redirect to "/predict"`},
		"an error":         {status: 503, body: "busy", cause: "status 503", detail: `status 503, "busy"`},
		"a packed error":   {status: 503, header: gzipped, body: packed("gzip", "busy"), cause: "status 503", detail: `"busy"`},
		"beyond HTTP's":    {status: 999, cause: "status 999"},
		"a listed code":    {expect: listed, status: 302},
		"a listed class":   {expect: listed, status: 429},
		"200 if not there": {expect: listed, cause: "status 200", detail: "instead of 302 or 4xx"},
		"despite assert":   {expect: step.Expect{Assert: "status == 500"}, status: 500, cause: "status 500"},
	})
}

func TestBodies(t *testing.T) {
	long, needle := strings.Repeat("x", 1<<20), step.Expect{Contains: "needle"}
	checkAll(t, map[string]example{
		"padded":              {want: new("ok"), body: " ok\n"},
		"more after padding":  {want: new("ok"), body: "ok" + strings.Repeat(" ", 1<<17) + "no", cause: CauseBody},
		"a text at the end":   {expect: needle, body: long + "needle"},
		"a missing text":      {expect: needle, body: long, cause: CauseBody, detail: `does not contain "needle"`},
		"an error at the end": {expect: step.Expect{Assert: `not (body contains "error")`}, body: long + "error", cause: CauseBody},
		"every rule holds":    {want: new("a"), expect: needle, body: "a", cause: CauseBody},
		"gzip":                {want: new("ok"), header: gzipped, body: packed("gzip", "ok")},
		"deflate":             {want: new("ok"), header: "Content-Encoding: deflate\n", body: packed("zlib", "ok")},
		"bare deflate":        {want: new("ok"), header: "Content-Encoding: deflate\n", body: packed("raw", "ok")},
		"packed twice":        {want: new("ok"), header: "Content-Encoding: deflate\n" + gzipped, body: packed("gzip", packed("zlib", "ok"))},
		"identity":            {want: new("ok"), header: "Content-Encoding: identity\n", body: "ok"},
		"packed and wrong":    {want: new("ok"), header: gzipped, body: packed("gzip", "no"), cause: CauseBody, detail: `was "no"`},
		"cut gzip":            {want: new("ok"), header: gzipped, body: packed("gzip", "ok")[:20], cause: CauseBody, detail: "not valid gzip"},
		"not gzip":            {want: new("ok"), header: gzipped, body: "ok", cause: CauseBody, detail: "not valid gzip"},
		"brotli":              {expect: needle, header: "Content-Encoding: br\n", body: "needle", cause: CauseBody, detail: `"br", which longhaul cannot decode`},
		"brotli, unread":      {header: "Content-Encoding: br\n", body: "x"},
		"gzip to HEAD":        {method: "HEAD", want: new(""), header: gzipped},
	})
}

func TestAsserts(t *testing.T) {
	const header = "X-Model: v2\nVia: a\nvia: b\n"
	for _, c := range []struct{ source, body, failure string }{
		{"json.error == nil", `{"a": 1}`, ""},
		{"json.error == nil", `{"error": "oom"}`, "is not true"},
		{"json.error == nil", "<html>", "not JSON"},
		{"json?.error == nil", "", "not JSON"},
		{"json.error == nil", `{} {"error": 1}`, "not JSON"},
		{"json.error == nil", "null", "failed on"},
		{"json.error == nil", `"Internal error"`, "failed on"},
		{"json.error == nil", `["error"]`, "failed on"},
		{"json.ok", `{"ok": true}`, ""},
		{"json.ok", `{}`, "assert `json.ok`"},
		{"json.ok", `{"ok": 1}`, "assert `json.ok`"},
		{"json.ok", `{"ok": "true"}`, "assert `json.ok`"},
		{"json.id == 9007199254740993", `{"id": 9007199254740992}`, "is not true"},
		{"json[0] % 2 == 1 && json[1] > 0.4", `[3, 0.5]`, ""},
		{`headers["X-MODEL"] == "v2" && headers.Via == "a, b" && "X-Model" in headers && headers.none == nil`, "", ""},
		{`headers["X-Model"] == nil`, "", "is not true"},
		{`status == 200 && body matches "^[0-9]+$"`, "375", ""},
	} {
		e := example{expect: step.Expect{Assert: c.source}, header: header, body: c.body, detail: c.failure}
		if c.failure != "" {
			e.cause = CauseBody
		}
		t.Run(c.source+" of "+c.body, e.check)
	}
}

func TestEventStreams(t *testing.T) {
	const token, errorEvent, cut, none = "data: {\"text\": \"a\"}\n\n", "an error event", "in the middle", "no event"
	many := strings.Repeat(token, 10_000)
	for name, c := range map[string]struct{ body, failure string }{
		"whole":                 {token + "data: [DONE]\n\n", ""},
		"other line ends":       {"\ufeffdata: a\r\n\r\ndata:b\r\r", ""},
		"a comment at the end":  {token + ": bye\n: by", ""},
		"no error":              {"data: {\"error\": null, \"text\": \"error\", \"a\": {\"error\": 1}}\n\ndata: \"error\"\n\n", ""},
		"named error":           {many + "event: error\ndata: oom\n\n", `an error event: "oom"`},
		"named error, no data":  {token + "event:error\r\n\r\n", errorEvent},
		"error before [DONE]":   {many + "data: {\"error\": {\"code\": 500}}\n\ndata: [DONE]\n\n", errorEvent},
		"error before more":     {"data: {\"error\": \"oom\"}\n\n" + token, errorEvent},
		"error on two lines":    {token + "data: {\"id\": 1,\ndata: \"error\": \"oom\"}\n\n", errorEvent},
		"error in a long event": {"data: {\"a\": \"" + strings.Repeat("x", 1<<20) + "\", \"error\": \"oom\"}\n\n", errorEvent},
		"error that is no JSON": {token + "data: {\"error\": NaN}\n\n", errorEvent},
		"error object":          {token + "data: {\"object\": \"error\"}\n\n", errorEvent},
		"cut in a line":         {many + "data: {\"te", cut},
		"cut after a line":      {token + "data: a\r\n", cut},
		"cut after a name":      {token + "event: token\n", cut},
		"empty":                 {"", none},
		"only keep-alives":      {": ping\n\nevent: ping\ndata: 1\n\ndata:\n\nretry: 5\n\ndata: [DONE]\n\n", none},
	} {
		e := example{header: events, body: c.body, detail: c.failure}
		if c.failure != "" {
			e.cause = CauseStream
		}
		t.Run(name, e.check)
		e.header, e.body = events+gzipped, packed("gzip", c.body)
		t.Run(name+", packed", e.check)
	}
	checkAll(t, map[string]example{
		"to HEAD":     {method: "HEAD", header: events},
		"no content":  {status: 204, header: events},
		"with a rule": {expect: step.Expect{Contains: "[DONE]"}, header: events, body: token, cause: CauseBody},
	})
}

func TestOnlyEventsOfAHealthyStreamAreDelivered(t *testing.T) {
	rules, err := NewRules("GET", step.Expect{}, nil)
	require.NoError(t, err)
	r := rules.NewReader()
	delivers := func(data string) bool {
		r.Take([]byte(data))
		events, _ := r.Delivered()
		return events > 0
	}
	r.Begin(200, []byte(events))
	assert.False(t, delivers(": ping\n\nevent: ping\ndata: 1\n\ndata: a\n"))
	assert.True(t, delivers("\n"))
	assert.False(t, delivers(": ping\n\n"))
	assert.False(t, delivers("event: error\n\ndata: a\n\n"))
	r.Begin(503, []byte(events))
	assert.False(t, delivers("data: a\n\n"))
	r.Begin(200, nil)
	assert.False(t, delivers("data: a\n\n"))
}

func TestSizeFailsOnlyABodyThatMustBeHeld(t *testing.T) {
	event := []byte("data: " + strings.Repeat("x", 1<<20) + "\n\n")
	judged := func(expect step.Expect, header string, piece []byte) (Failure, *Reader) {
		rules, err := NewRules("GET", expect, nil)
		require.NoError(t, err)
		r := rules.NewReader()
		r.Begin(200, []byte(header))
		for range MaxBody>>20 + 1 {
			r.Take(piece)
		}
		return r.Judge(), r
	}
	failure, r := judged(step.Expect{Assert: "status == 200"}, events, event)
	assert.Zero(t, failure)
	assert.Len(t, r.Body(), excerptSource)
	failure, _ = judged(step.Expect{Contains: "x"}, "", event)
	assert.Contains(t, failure.Detail, "more than 64 MiB")
	failure, _ = judged(step.Expect{Contains: "x"}, gzipped, []byte(packed("gzip", string(event))))
	assert.Contains(t, failure.Detail, "more than 64 MiB")
	failure, _ = judged(step.Expect{}, events, bytes.TrimSpace(event))
	assert.Contains(t, failure.Detail, "more than 64 MiB")
}

func TestAGoodReplyAllocatesNothing(t *testing.T) {
	const body = "data: a\n\n"
	rules, err := NewRules("GET", step.Expect{Contains: "a"}, new(body))
	require.NoError(t, err)
	r, data := rules.NewReader(), []byte(body)
	for _, header := range [][]byte{[]byte("Content-Type: text/plain\n"), []byte(events)} {
		assert.Zero(t, testing.AllocsPerRun(10, func() {
			r.Begin(200, header)
			r.Take(data)
			if r.Judge().Cause != "" {
				t.Fail()
			}
		}))
	}
}
