package spec

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/suggest"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/step"
)

// loadStart is how long a load may take to send its first request.
const loadStart = step.Duration(15 * time.Minute)

func (r *resolver) checkUntil(s protocol.Step, siblings []protocol.Step, inParallel bool, item *node) {
	at := item.get(s.Kind).keyOr("until", item)
	if !inParallel {
		r.errorf(at, "until needs a parallel, with the step that it names as another member")
		return
	}
	until := map[string]string{}
	var others []string
	for _, sibling := range siblings {
		until[sibling.ID] = sibling.Until
		if sibling.ID != s.ID {
			others = append(others, sibling.ID)
		}
	}
	if !slices.Contains(others, s.Until) {
		r.errorf(at, "until: %s is no other member of this parallel: %s", s.Until, suggest.Hint(s.Until, others))
		return
	}
	last := s.ID
	for range siblings {
		last = until[last]
	}
	if last != "" {
		r.errorf(at, "until: these steps wait for each other, so none would end")
	}
}

// tieToSeries has a step wait for the series beside it to begin, and gives it the time for that.
func (r *resolver) tieToSeries(s *protocol.Step, siblings []protocol.Step, inParallel bool, item *node) {
	own := r.leaf(s.ID)
	if own.config == nil {
		return
	}
	after, loads := own.outline.After, []string{}
	var skip step.Duration
	for _, sibling := range siblings {
		if inParallel && sibling.Traits().Series {
			loads, skip = append(loads, sibling.ID), max(skip, r.leaf(sibling.ID).outline.Skip)
		}
	}
	for _, id := range *after {
		if !slices.Contains(loads, id) {
			r.errorf(item.get(s.Kind).keyOr("after", item), "after: %s is no load in the same parallel: %s", id, suggest.Hint(id, loads))
		}
	}
	if *after == nil {
		*after = loads
	}
	if own.defaultTimeout && len(*after) > 0 && skip != step.Forever {
		s.Timeout += loadStart + skip
	}
	s.Config, _ = json.Marshal(own.config) // It has been encoded before.
}

// leaf gives an empty one for a group.
func (r *resolver) leaf(id string) *leaf {
	if i := slices.IndexFunc(r.leaves, func(l *leaf) bool { return l.id == id }); i >= 0 {
		return r.leaves[i]
	}
	return &leaf{}
}
