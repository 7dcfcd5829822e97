package toolparse

import (
	"errors"
	"fmt"
)

// ErrNoRequests is wrapped by the error for a well-formed report, or window, with nothing in it.
var ErrNoRequests = errors.New("no request ended, so there is no availability")

// fault is what is wrong with the input, and where.
type fault struct {
	line  int
	cause error
}

func faultAt(line int, format string, args ...any) *fault {
	return &fault{line, fmt.Errorf(format, args...)}
}

func unreadableRow(line int, text string) *fault {
	return faultAt(line, "cannot read the number in %.80q; give the tool's output whole and unedited", text)
}
