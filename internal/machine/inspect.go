package machine

import (
	"cmp"
	"encoding/json"
	"reflect"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/step"
)

// What the plain strings in an input stand for.
type (
	storeLocation string
	stepID        string
	kubeconfig    string
	variable      string
	// unchecked is a part of an input that the policy cannot judge, and so refuses.
	unchecked string
)

// meanings are the values of the struct tag `policy`, with which a field says what its strings name.
var meanings = map[string]func(string) any{
	"store":      func(s string) any { return storeLocation(s) },
	"namespace":  func(s string) any { return step.Namespace(s) },
	"kubeconfig": func(s string) any { return kubeconfig(s) },
	"path":       func(s string) any { return step.Path(s) },
	"step":       func(s string) any { return stepID(s) },
	"variable":   func(s string) any { return variable(s) },
}

// inspect visits every struct and string in a value, those in the configs of a plan's
// steps too, with the id of the step that it is in.
func inspect(value any, kinds *step.Registry, visit func(stepID string, part any)) {
	inspector{kinds: kinds, visit: visit}.walk(reflect.ValueOf(value), nil)
}

type inspector struct {
	kinds  *step.Registry
	visit  func(stepID string, part any)
	stepID string
}

// walk does not enter a value of the type any, which is a user's data.
func (in inspector) walk(v reflect.Value, meaning func(string) any) {
	switch v.Kind() {
	case reflect.Pointer:
		in.walk(v.Elem(), meaning)
	case reflect.Slice, reflect.Array:
		for i := 0; i < v.Len() && v.Type().Elem().Kind() != reflect.Uint8; i++ {
			in.walk(v.Index(i), meaning)
		}
	case reflect.Map:
		for _, item := range v.Seq2() {
			in.walk(item, meaning)
		}
	case reflect.String:
		if meaning != nil {
			in.visit(in.stepID, meaning(v.String()))
		} else if v.CanInterface() {
			in.visit(in.stepID, v.Interface())
		}
	case reflect.Struct:
		in.walkStruct(v)
	}
}

func (in inspector) walkStruct(v reflect.Value) {
	if v.CanInterface() {
		in.visit(in.stepID, v.Interface())
		if s, ok := v.Interface().(protocol.Step); ok {
			in.walkConfig(s)
		}
	}
	for field, value := range v.Fields() {
		tag, tagged := field.Tag.Lookup("policy")
		meaning, known := meanings[tag]
		if tagged && !known {
			in.visit(in.stepID, unchecked("the field "+field.Name+", whose policy tag it does not know"))
		}
		if field.IsExported() || field.Anonymous {
			in.walk(value, meaning)
		}
	}
}

func (in inspector) walkConfig(s protocol.Step) {
	if s.IsGroup() {
		return
	}
	in.stepID = s.ID
	kind, known := cmp.Or(in.kinds, new(step.Registry)).Lookup(s.Kind)
	if !known {
		in.visit(s.ID, unchecked("the unknown kind "+s.Kind))
		return
	}
	in.visit(s.ID, kind)
	config := kind.NewConfig()
	if len(s.Config) > 0 && json.Unmarshal(s.Config, config) != nil {
		in.visit(s.ID, unchecked("a config that it cannot read"))
	}
	in.walk(reflect.ValueOf(config), nil)
}
