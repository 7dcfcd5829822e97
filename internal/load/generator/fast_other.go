//go:build !linux

package generator

import "context"

// fastSender gives nil: only Linux has a fast path.
func (l *load) fastSender(*target) func(context.Context) error { return nil }
