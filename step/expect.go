package step

import (
	"encoding/json"
	"regexp"
	"slices"
	"strconv"

	"github.com/longhaul-tests/longhaul/internal/load/assertion"
)

// Expect says which replies are good, together with the step's `body`. Every rule that you give
// must hold.
//
// longhaul asks for no compression unless you send `Accept-Encoding`. It decodes `gzip` and
// `deflate` before it compares a body, and any other encoding then fails.
//
// A 2xx reply of the type `text/event-stream` is also read event by event. It fails if it has an
// error event, ends in the middle of an event, or has no event. An error event is `event: error`,
// or JSON data with a non-empty `error`, or with the `type` or `object` "error". Comments, `[DONE]`
// and keep-alive events do not count as events. While an uncompressed stream delivers events, a
// load has no outage. The rules below see the stream's raw text.
type Expect struct {
	// Statuses is a status, a class or a list of them, such as `302` or `[2xx, 429]`. A redirect is
	// good only if it is listed. Default: 2xx.
	Statuses Statuses `json:"status,omitempty"`
	// Contains is a text that the body must contain.
	Contains string `json:"contains,omitempty"`
	// Assert is an expression that must be true, such as `json.label == "cat"`. It can read `status`,
	// `headers`, `body` and `json`. A missing header or key is `nil`, so `json.error == nil` also
	// holds for `{}`: assert something that only a right answer has. A reply fails if the expression
	// cannot be evaluated, or names `json` and the body is not JSON.
	Assert string `json:"assert,omitempty"`
}

// Statuses are codes, like "302", and classes, like "2xx". None means "2xx".
type Statuses []string

var statusOrClass = regexp.MustCompile(`^[1-5](\d\d|xx|XX)$`)

// Has says whether a reply's status is among them.
func (s Statuses) Has(status int) bool {
	if len(s) == 0 {
		return status/100 == 2
	}
	code := strconv.Itoa(status)
	return slices.ContainsFunc(s, func(good string) bool {
		return good == code || good == code[:1]+"xx" || good == code[:1]+"XX"
	})
}

// UnmarshalJSON also takes one code as a number, which a stored plan may have.
func (s *Statuses) UnmarshalJSON(data []byte) error {
	if statusOrClass.Match(data) {
		*s = Statuses{string(data)}
		return nil
	}
	return json.Unmarshal(data, (*[]string)(s))
}

func (e *Expect) outlineReply(o *Outline) {
	o.Require(len(e.Statuses) > 0 || !o.Given["status"], "status", "needs at least one status")
	for _, status := range e.Statuses {
		o.Require(statusOrClass.MatchString(status), "status", "must be from 100 to 599, or a class like 2xx, not %q", status)
	}
	if e.Assert != "" {
		_, err := assertion.Compile(e.Assert)
		o.Require(err == nil, "assert", "%v", err)
	}
}
