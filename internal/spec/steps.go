package spec

import (
	"cmp"
	"encoding/json"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/suggest"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/step"
)

// besideKind has the fields that stand beside any step's kind.
type besideKind struct {
	// ID names the step in gates and results. Default: the kind, as in `check`, then `check_2`.
	ID string `json:"id"`
	// Timeout fails the step if it takes longer. The default is what the step needs plus 5 minutes,
	// unless its kind says otherwise. A step that runs `forever` has none.
	Timeout step.Duration `json:"timeout"`
	// Setup marks a step that prepares for later ones, so that a retry runs it again. Default: true
	// for `scale`, `wait_nodes`, `serve` and `warm_up`.
	Setup bool `json:"setup"`
}

var (
	commonFields = fieldNames(reflect.TypeFor[besideKind]())
	stepID       = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_-]{0,62}$`)
)

// leaf is what the gates need to know of a step.
type leaf struct {
	id, kind string
	// unnamed is set if the id is a default one.
	unnamed bool
	outline step.Outline
	// config is nil if it could not be decoded.
	config         any
	defaultTimeout bool
	// item is the step in the file.
	item *node
}

// idPool hands out step ids. Ids name folders, so letter case does not tell them apart.
type idPool struct {
	// written maps each id in the file to its first line.
	written map[string]int
	taken   map[string]bool
}

func (r *resolver) resolveSteps(root *node, session *protocol.Session) {
	steps := root.get("steps")
	if session != nil {
		if steps = r.withSessionSteps(steps, *session); steps.kind == list && len(steps.items) == 0 {
			return
		}
	}
	if steps.absent() {
		r.errorf(root.keyOr("steps", root), "a test needs steps")
		return
	}
	steps = r.withChosenSteps(steps)
	ids := &idPool{written: map[string]int{}, taken: map[string]bool{}}
	count := ids.reserve(steps)
	if count > maxSteps {
		r.errorf(steps, "a test has at most %d steps, and this has %d", maxSteps, count)
		return
	}
	r.plan.Steps = r.resolveList(steps, "steps", ids)
	r.tieToSeries(r.plan.Steps, nil)
	slices.Sort(r.plan.Tools)
	slices.Sort(r.plan.Images)
	r.plan.Tools, r.plan.Images = slices.Compact(r.plan.Tools), slices.Compact(r.plan.Images)
}

// withChosenSteps fills in the steps that are one ${{ }}, and drops those that give nil.
func (r *resolver) withChosenSteps(steps *node) *node {
	if steps.kind != list {
		return steps
	}
	chosen := &node{kind: list, line: steps.line}
	for _, item := range steps.items {
		if filled := r.fill(item, "steps", reflect.TypeFor[any]()); filled == item || !filled.absent() {
			chosen.items = append(chosen.items, filled)
		}
	}
	return chosen
}

// withSessionSteps adds those that a team's workflow has sent so far to those of the file, if it has any.
func (r *resolver) withSessionSteps(steps *node, session protocol.Session) *node {
	all := &node{kind: list}
	if !steps.absent() {
		all.kind, all.line, all.items = steps.kind, steps.line, slices.Clone(steps.items)
	}
	for _, text := range session.Steps {
		if sent := r.parse(text); sent != nil {
			all.items = append(all.items, sent)
		}
	}
	return all
}

// reserve notes the ids that are written, and counts the steps: a group as its members, or as one if it has none.
func (ids *idPool) reserve(steps *node) (count int) {
	for _, item := range steps.items {
		if id := item.get("id"); id != nil {
			key := strings.ToLower(id.text)
			ids.written[key] = cmp.Or(ids.written[key], id.line)
		}
		count += max(1, ids.reserve(descend(item, protocol.ParallelKind))+ids.reserve(descend(item, protocol.SequenceKind)))
	}
	return count
}

// unused gives kind, or else kind_2, kind_3 and so on.
func (ids *idPool) unused(kind string) string {
	id := kind
	for n := 2; ids.taken[id] || ids.written[id] != 0; n++ {
		id = kind + "_" + strconv.Itoa(n)
	}
	return id
}

func (r *resolver) resolveList(n *node, field string, ids *idPool) []protocol.Step {
	if n.kind != list || len(n.items) == 0 {
		r.errorf(n, "%s must be a list of one or more steps", field)
		return nil
	}
	steps := make([]protocol.Step, len(n.items))
	for i, item := range n.items {
		steps[i] = r.resolveStep(item, ids)
	}
	for i, s := range steps {
		if s.Until != "" {
			r.checkUntil(s, steps, field == protocol.ParallelKind, n.items[i])
		}
	}
	return steps
}

func (r *resolver) resolveStep(n *node, ids *idPool) protocol.Step {
	var s protocol.Step
	if n.kind != mapping {
		r.errorf(n, "a step is a mapping, like `sleep: 5s`, not %s", n.describe())
		return s
	}
	key := r.kindOf(n)
	if key != nil {
		s.Kind = key.text
	}
	r.decode(n.get("id"), "id", &s.ID)
	unnamed := s.ID == ""
	switch folded := strings.ToLower(s.ID); {
	case unnamed:
		s.ID = ids.unused(s.Kind)
	case !stepID.MatchString(s.ID):
		r.errorf(n.get("id"), "%q cannot be an id: use up to 63 letters, digits, underscores and hyphens, and start with a letter", s.ID)
	case ids.taken[folded]:
		r.errorf(n.get("id"), "the id %s is taken, on line %d", s.ID, ids.written[folded])
	}
	ids.taken[strings.ToLower(s.ID)] = true
	s.Timeout = r.timeout(n.get("timeout"))

	if s.IsGroup() {
		s.Members = r.resolveList(n.get(s.Kind), s.Kind, ids)
		r.decode(n.get("setup"), "setup", &s.Setup)
		if s.Setup {
			markSetup(s.Members)
		}
		return s
	}
	l := &leaf{id: s.ID, kind: s.Kind, unnamed: unnamed, item: n, outline: step.Outline{AnyMetrics: true}}
	r.leaves = append(r.leaves, l)
	if key != nil {
		r.resolveConfig(&s, l, section{r, key, n.get(s.Kind)})
	}
	r.decode(n.get("setup"), "setup", &s.Setup)
	return s
}

func markSetup(steps []protocol.Step) {
	for i := range steps {
		steps[i].Setup = true
		markSetup(steps[i].Members)
	}
}

// kindOf gives the key that names a step's kind, or nil.
func (r *resolver) kindOf(n *node) *node {
	kinds := []string{protocol.ParallelKind, protocol.SequenceKind}
	for _, kind := range r.kinds.Kinds() {
		kinds = append(kinds, kind.Name())
	}
	var found *node
	var unknown []*node
	for _, key := range n.keys {
		switch {
		case slices.Contains(commonFields, key.text):
		case !slices.Contains(kinds, key.text):
			unknown = append(unknown, key)
		case found != nil:
			r.errorf(key, "a step has one kind, and this has %s and %s: start the second with a dash", found.text, key.text)
		default:
			found = key
		}
	}
	for _, key := range unknown {
		if found == nil {
			r.errorf(key, "unknown step %s: %s", key.text, suggest.Hint(key.text, kinds))
		} else {
			r.errorf(key, "unknown field %s beside %s: indent it if it is a field of %[2]s; else %s", key.text, found.text, suggest.Hint(key.text, commonFields))
		}
	}
	if found == nil && len(unknown) == 0 {
		r.errorf(n, "the step has no kind: %s", suggest.Hint("", kinds))
	}
	return found
}

func (r *resolver) resolveConfig(s *protocol.Step, l *leaf, own section) {
	kind, _ := r.kinds.Lookup(s.Kind)
	config := kind.NewConfig()
	s.DeclaredTraits = kind.Traits()
	r.given = map[string]bool{}
	decoded := r.decode(own.fields, s.Kind, config)

	if outliner, ok := config.(step.Outliner); ok {
		l.outline = step.Outline{Given: r.givenIn(s.Kind), ReadFile: r.readFile, Size: r.plan.Size}
		outliner.Outline(&l.outline)
	}
	// After a field was dropped, the rules between fields would mislead.
	if !decoded {
		return
	}
	o := l.outline
	for _, p := range o.Problems {
		own.require(false, p.Field, "%s", p.Message)
	}
	own.checkNeeds(o)
	own.noteServe(o)
	own.checkConditions(o.Conditions)
	own.checkReferences(config)

	s.Setup, s.Until, s.OpenEnded = o.Setup, o.Until, o.Duration == step.Forever
	r.plan.Tools = append(r.plan.Tools, o.Tools...)
	r.plan.Images = append(r.plan.Images, o.Images...)
	for _, permission := range o.Permissions {
		if !slices.Contains(r.plan.Permissions, permission) {
			r.plan.Permissions = append(r.plan.Permissions, permission)
		}
	}
	r.plan.Kubernetes = r.plan.Kubernetes || o.NeedsKubernetes
	l.config = config
	if s.Timeout == 0 && !s.OpenEnded && s.Until == "" {
		l.defaultTimeout = true
		s.Timeout = step.Duration(cmp.Or(o.Timeout, time.Hour))
	}
	encoded, err := json.Marshal(config)
	own.require(err == nil, "", "%v", err)
	s.Config = encoded
}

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

// tieToSeries has each step that asks for it wait for the series beside it to begin. Those are
// the members of the nearest parallel, which may be around a sequence that has the step.
func (r *resolver) tieToSeries(steps, beside []protocol.Step) {
	for i := range steps {
		switch s := &steps[i]; {
		case s.Kind == protocol.ParallelKind:
			r.tieToSeries(s.Members, s.Members)
		case s.Kind == protocol.SequenceKind:
			r.tieToSeries(s.Members, beside)
		case r.leaf(s.ID).outline.After != nil && r.leaf(s.ID).config != nil:
			r.tie(s, beside)
		}
	}
}

// tie also gives the step the time for its wait.
func (r *resolver) tie(s *protocol.Step, beside []protocol.Step) {
	own := r.leaf(s.ID)
	after, loads := own.outline.After, []string{}
	var skip step.Duration
	for _, sibling := range beside {
		if sibling.Traits().Series {
			loads, skip = append(loads, sibling.ID), max(skip, r.leaf(sibling.ID).outline.Skip)
		}
	}
	for _, id := range *after {
		if !slices.Contains(loads, id) {
			r.errorf(own.item.get(s.Kind).keyOr("after", own.item), "after: %s is no load in the same parallel: %s", id, suggest.Hint(id, loads))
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
