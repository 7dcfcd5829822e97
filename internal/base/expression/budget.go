package expression

import (
	"errors"
	"reflect"
)

// BudgetName is the variable by which a program finds its [*Budget].
const BudgetName = "$budget"

const (
	// baseSteps take a fraction of a second. A step is one node evaluated in a loop,
	// one value that a function or an operator reads, or bytesPerStep of text.
	baseSteps    = 2_000_000
	bytesPerStep = 16
	// stepsPerInputByte lets an expression go through a large input several times.
	stepsPerInputByte = 16
)

// ErrBudget ends an expression that has used up its [Budget].
var ErrBudget = errors.New("it does too much work (over 2 million steps): use shorter lists, or fewer loops within loops")

// Budget is the work that one evaluation may still do.
type Budget struct{ left int }

// NewBudget gives the budget for one evaluation over an input of so many bytes.
func NewBudget(inputBytes int) *Budget {
	return &Budget{left: baseSteps + stepsPerInputByte*inputBytes}
}

// extent is how much of a value an operation reads.
type extent int

const (
	text     extent = iota // the bytes of a text, and nothing of a list
	items                  // each item of a list once
	whole                  // all that it holds, at any depth
	searched               // all that a list holds, and nothing of an object
	pairs                  // all that it holds, once for each item
)

// charge takes the cost of an operation before that is done.
func (b *Budget) charge(value any, reads extent, weight int) error {
	switch reads {
	case text:
		s, _ := value.(string)
		b.left -= weight * (len(s) / bytesPerStep)
	case items:
		b.left -= weight * length(value)
	case whole:
		b.chargeWhole(value, weight)
	case searched:
		if reflect.ValueOf(value).Kind() != reflect.Map {
			b.chargeWhole(value, weight)
		}
	case pairs:
		b.chargeWhole(value, weight*(1+length(value)/8)) // Half of the pairs, and a comparison is a short step.
	}
	if b.left < 0 {
		return ErrBudget
	}
	return nil
}

// chargeWhole stops when nothing is left: a list that holds another twice, at each of
// 60 levels, takes little memory and has no end.
func (b *Budget) chargeWhole(value any, weight int) {
	b.left -= weight
	switch v := value.(type) {
	case nil, bool, int, float64:
	case string:
		b.left -= weight * (len(v) / bytesPerStep)
	case []any:
		for i := 0; i < len(v) && b.left >= 0; i++ {
			b.chargeWhole(v[i], weight)
		}
	default:
		switch r := reflect.ValueOf(value); r.Kind() {
		case reflect.Slice, reflect.Array:
			for i := 0; i < r.Len() && b.left >= 0; i++ {
				b.chargeWhole(r.Index(i).Interface(), weight)
			}
		case reflect.Map:
			for entry := r.MapRange(); b.left >= 0 && entry.Next(); {
				b.chargeWhole(entry.Key().Interface(), weight)
				b.chargeWhole(entry.Value().Interface(), weight)
			}
		default:
		}
	}
}

func length(value any) int {
	switch r := reflect.ValueOf(value); r.Kind() {
	case reflect.Slice, reflect.Array, reflect.Map, reflect.String:
		return r.Len()
	default:
		return 0
	}
}
