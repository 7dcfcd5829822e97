package generator

import "time"

// trailing counts the failed requests that were sent after every good one. It goes by
// when they were sent, since a request that hangs ends last even if the service is well.
type trailing struct {
	count int64
	// first and last are when those were sent, and good when the latest good request was.
	first, last, good time.Duration
}

func (t *trailing) failed(sent time.Duration) {
	if sent < t.good {
		return
	}
	if t.count++; t.count == 1 {
		t.first = sent
	}
	t.first, t.last = min(t.first, sent), max(t.last, sent)
}

func (t *trailing) succeeded(sent time.Duration) {
	switch t.good = max(t.good, sent); {
	case sent >= t.last:
		*t = trailing{good: t.good}
	case sent > t.first: // Only the last one is known to follow it.
		t.count, t.first = 1, t.last
	}
}
