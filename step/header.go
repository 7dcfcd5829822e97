package step

import (
	"maps"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// Header is the value of a header, a query parameter or a job's variable. Write plain text, or
// `{text: "Bearer ", env: TOKEN}` to add a secret from the worker's environment. A header with a
// list of values is sent once for each.
type Header struct {
	// Text is the value, or its start.
	Text string `json:"text,omitempty" step:"short"`
	// Env names a variable of the worker's, whose content follows the text. It is masked in all that
	// the run stores.
	Env string `json:"env,omitempty" policy:"variable"`
	// Next is a further value, sent on a line of its own. A test file gives them as a list.
	Next *Header `json:"next,omitempty" step:"-"`
}

// Values gives h and the values after it, each without its Next.
func (h Header) Values() (values []Header) {
	for value := &h; value != nil; value = value.Next {
		values = append(values, Header{Text: value.Text, Env: value.Env})
	}
	return values
}

// With gives h with one more value at its end.
func (h Header) With(value Header) Header {
	if h.Next != nil {
		value = h.Next.With(value)
	}
	h.Next = &value
	return h
}

// HeaderLine is one value of a header, with its name.
type HeaderLine struct {
	Name string `json:"name"`
	Text string `json:"text,omitempty"`
	Env  string `json:"env,omitempty" policy:"variable"`
}

// HeaderLines gives a line for each value in Headers, in the order of sending: by name, then as listed.
func (r Request) HeaderLines() []HeaderLine { return linesOf(r.Headers) }

// QueryLines is HeaderLines for Query.
func (r Request) QueryLines() []HeaderLine { return linesOf(r.Query) }

func linesOf(named map[string]Header) (lines []HeaderLine) {
	for _, name := range slices.Sorted(maps.Keys(named)) {
		for _, value := range named[name].Values() {
			lines = append(lines, HeaderLine{Name: name, Text: value.Text, Env: value.Env})
		}
	}
	return lines
}

// Secrets names the worker's variables that the headers and the query need.
func (r Request) Secrets() []string { return variablesOf(append(r.HeaderLines(), r.QueryLines()...)) }

func variablesOf(lines []HeaderLine) (variables []string) {
	for _, line := range lines {
		if line.Env != "" {
			variables = append(variables, line.Env)
		}
	}
	return variables
}

func (r *Request) outlineHeaders(o *Outline) {
	hosts := 0
	for _, line := range r.HeaderLines() {
		o.Require(httpguts.ValidHeaderFieldName(line.Name), "headers", "%q is not a header name", line.Name)
		o.Require(httpguts.ValidHeaderFieldValue(line.Text), "headers", "the value of %s has a line break or another control character", line.Name)
		if strings.EqualFold(line.Name, "Host") {
			hosts++
		}
	}
	o.Require(hosts <= 1, "headers", "a request has only one Host")
}
