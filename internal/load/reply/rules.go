// Package reply says whether an HTTP reply is good, for checks, warm-ups and loads alike.
package reply

import (
	"bytes"
	"cmp"
	"fmt"
	"net/http"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/load/assertion"
	"github.com/longhaul-tests/longhaul/step"
)

const (
	// MaxBody is the most that is held of a body, before or after decoding, and of one event.
	MaxBody = 64 << 20
	// mostPadding bounds the white space around a body that is as expected.
	mostPadding = 64 << 10
)

// Rules are what a reply must be. Any number of Readers may share them.
type Rules struct {
	// Stream is the kind that every good reply must be. Without it, the reply's type decides. Set it before the first.
	Stream string

	toHead bool
	// good is indexed by status, and goodText lists the statuses for people.
	good     [600]bool
	goodText string
	// body is nil if any will do.
	body         *string
	contains     []byte
	assertion    *assertion.Assertion
	assertSource string
	// keep is how much of a body must be held, and readsBody says that this is for more than an excerpt.
	keep      int
	readsBody bool
}

// NewRules takes a step's method, and what the step expects.
func NewRules(method string, expect step.Expect, body *string) (rules *Rules, err error) {
	rules = &Rules{
		toHead: method == http.MethodHead, goodText: cmp.Or(strings.Join(expect.Statuses, " or "), "2xx"),
		contains: []byte(expect.Contains), assertSource: strings.TrimSpace(expect.Assert), keep: excerptSource,
	}
	for status := range rules.good {
		rules.good[status] = expect.Statuses.Has(status)
	}
	if body != nil {
		rules.body, rules.keep, rules.readsBody = new(strings.TrimSpace(*body)), len(*body)+mostPadding, true
	}
	if expect.Assert != "" {
		if rules.assertion, err = assertion.Compile(expect.Assert); err != nil {
			return nil, fmt.Errorf("assert: %w", err)
		}
	}
	if expect.Contains != "" || rules.assertion != nil && rules.assertion.ReadsBody() {
		rules.KeepWhole()
	}
	return rules, nil
}

// KeepWhole makes a good reply's [Reader.Body] all of it. It must come before the first reply.
func (r *Rules) KeepWhole() { r.keep, r.readsBody = MaxBody, true }

// mismatch says what is wrong with a whole, decoded body, or is empty.
func (r *Rules) mismatch(status int, h header, body []byte) string {
	switch {
	case r.body != nil && string(bytes.TrimSpace(body)) != *r.body:
		return r.otherBody(body)
	case !bytes.Contains(body, r.contains):
		return fmt.Sprintf("the body %s does not contain %s", Excerpt(body), Excerpt(r.contains))
	case r.assertion == nil:
		return ""
	}
	switch holds, err := r.assertion.Holds(status, h.all, body); {
	case err != nil:
		// Its message may quote a value of any size.
		reason, _, _ := strings.Cut(err.Error(), "\n")
		return fmt.Sprintf("assert `%s` failed on the body %s: %.200s", r.assertSource, Excerpt(body), reason)
	case !holds:
		return fmt.Sprintf("assert `%s` is not true of status %d and the body %s", r.assertSource, status, Excerpt(body))
	default:
		return ""
	}
}

func (r *Rules) otherBody(body []byte) string {
	return fmt.Sprintf("the body was %s, not %s", Excerpt(body), Excerpt([]byte(*r.body)))
}
