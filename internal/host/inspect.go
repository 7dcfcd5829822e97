package host

import (
	"encoding/json"
	"reflect"

	"github.com/longhaul-tests/longhaul/internal/wire"
	"github.com/longhaul-tests/longhaul/step"
)

// What the plain strings in an input stand for.
type (
	storeLocation string
	stepID        string
	kubeconfig    string
	variable      string
)

// meanings go by the name of a field in longhaul's own types, so the input of a new
// activity is covered if it uses the same words. A key with a type's name is for that alone.
var meanings = map[string]func(string) any{
	"Results":           func(s string) any { return storeLocation(s) },
	"Namespace":         func(s string) any { return step.Namespace(s) },
	"Namespaces":        func(s string) any { return step.Namespace(s) },
	"Kubeconfig":        func(s string) any { return kubeconfig(s) },
	"OperatorFile":      func(s string) any { return step.Path(s) },
	"StepID":            func(s string) any { return stepID(s) },
	"Step.ID":           func(s string) any { return stepID(s) },
	"KillPods.After":    func(s string) any { return stepID(s) },
	"FaultsInput.Steps": func(s string) any { return stepID(s) },
	"FaultsInput.Loads": func(s string) any { return stepID(s) },
	"TokenEnv":          func(s string) any { return variable(s) },
	"Header.Env":        func(s string) any { return variable(s) },
}

var ownPackages = map[string]bool{reflect.TypeFor[step.Env]().PkgPath(): true, reflect.TypeFor[wire.Plan]().PkgPath(): true}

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
		if s, ok := v.Interface().(wire.Step); ok {
			in.walkConfig(s)
		}
	}
	for field, value := range v.Fields() {
		meaning := meanings[v.Type().Name()+"."+field.Name]
		if meaning == nil {
			meaning = meanings[field.Name]
		}
		if !ownPackages[v.Type().PkgPath()] {
			meaning = nil
		}
		if field.IsExported() || field.Anonymous {
			in.walk(value, meaning)
		}
	}
}

func (in inspector) walkConfig(s wire.Step) {
	if in.kinds == nil {
		return
	}
	for _, kind := range in.kinds.Kinds() {
		if kind.Name() == s.Kind {
			config := kind.NewConfig()
			_ = json.Unmarshal(s.Config, config) // No activity acts on a config that it cannot read.
			in.stepID = s.ID
			in.walk(reflect.ValueOf(config), nil)
		}
	}
}
