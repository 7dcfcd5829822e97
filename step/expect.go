package step

import (
	"encoding/json"
	"regexp"
	"slices"
	"strconv"

	"github.com/longhaul-tests/longhaul/internal/assertion"
)

// Expect says, with a step's Body, which replies are good. All that is given must hold.
type Expect struct {
	Statuses Statuses `json:"status,omitempty"`
	// Contains is a text within the body.
	Contains string `json:"contains,omitempty"`
	// Assert is an expression over status, headers, body and json.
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
