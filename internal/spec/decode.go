package spec

import (
	"cmp"
	"encoding"
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/longhaul-tests/longhaul/step"
)

// decode fills *target from n, and reports each value that does not fit, at its
// line. It says whether all did. An absent or empty value leaves the default.
func (r *resolver) decode(n *node, field string, target any) bool {
	return r.decodeValue(n, field, reflect.ValueOf(target).Elem())
}

func (r *resolver) decodeValue(n *node, field string, v reflect.Value) bool {
	if n.absent() {
		return true
	}
	if n = r.fill(n, field, shortType(v.Type())); n == nil {
		return false
	}
	// Only optional text tells "" from nothing: a body that must be empty, a selector that must not.
	optionalText := v.Kind() == reflect.Pointer && v.Type().Elem().Kind() == reflect.String
	if n.absent() || n.kind == scalar && n.text == "" && !optionalText {
		return true
	}
	r.given[field] = true
	if v.Kind() == reflect.Pointer {
		v.Set(reflect.New(v.Type().Elem()))
		v = v.Elem()
	}

	_, fromText := v.Addr().Interface().(encoding.TextUnmarshaler)
	switch kind := v.Kind(); {
	case kind == reflect.Interface:
		if value := r.filledValue(n, field); value != nil {
			v.Set(reflect.ValueOf(value))
		}
		return true
	case v.Type() == reflect.TypeFor[step.Selector]() && n.kind == mapping:
		return r.decodeLabels(n, field, v)
	case v.Type() == reflect.TypeFor[step.Header]() && n.kind == list:
		return r.decodeHeaderValues(n, field, v.Addr().Interface().(*step.Header))
	case fromText || kind != reflect.Struct && kind != reflect.Slice && kind != reflect.Map:
		if err := setScalar(n, v); err != nil {
			r.errorf(n, "%s: %v", field, err)
			return false
		}
		return true
	case kind == reflect.Struct:
		return r.decodeStruct(n, field, v)
	case kind == reflect.Slice:
		return r.decodeSlice(n, field, v)
	default:
		return r.decodeMap(n, field, v)
	}
}

var (
	truths = map[string]bool{"true": true, "yes": true, "on": true, "false": false, "no": false, "off": false}
	// thousands is a whole number to some and a thousand times that to others.
	thousands = regexp.MustCompile(`^[1-9]\d{0,2}\.000$`)
)

func setScalar(n *node, v reflect.Value) error {
	if n.kind != scalar {
		return fmt.Errorf("needs a single value, not %s", n.describe())
	}
	if text, ok := v.Addr().Interface().(encoding.TextUnmarshaler); ok {
		return text.UnmarshalText([]byte(n.text))
	}
	switch v.Kind() {
	case reflect.String:
		if strings.ContainsRune(n.text, 0) {
			return errors.New("cannot hold a NUL character")
		}
		v.SetString(n.text)
		return nil
	case reflect.Bool:
		truth, ok := truths[strings.ToLower(n.text)]
		if !ok {
			return fmt.Errorf("needs true or false, not %s", n.describe())
		}
		v.SetBool(truth)
		return nil
	}
	number, err := strconv.ParseFloat(strings.ReplaceAll(n.text, "_", ""), 64)
	switch {
	case err != nil || math.IsNaN(number) || math.IsInf(number, 0):
		return fmt.Errorf("needs a number, not %s", n.describe())
	case v.CanFloat():
		v.SetFloat(number)
	case thousands.MatchString(n.text):
		return fmt.Errorf("%s may mean %v or %[2]v000: write it with no point", n.text, number)
	case number != math.Trunc(number):
		return fmt.Errorf("needs a whole number, not %s", n.text)
	case math.Abs(number) > 1<<53:
		return fmt.Errorf("%s is too large", n.text)
	case v.CanInt() && !v.OverflowInt(int64(number)):
		v.SetInt(int64(number))
	case v.CanUint() && number >= 0 && !v.OverflowUint(uint64(number)):
		v.SetUint(uint64(number))
	default:
		return fmt.Errorf("%s is out of range", n.text)
	}
	return nil
}

// decodeLabels makes a selector of a mapping. Each value is checked, so none can add a term.
func (r *resolver) decodeLabels(n *node, field string, v reflect.Value) bool {
	var set labels.Set
	if !r.decode(n, field, &set) {
		return false
	}
	selector, err := labels.ValidatedSelectorFromSet(set)
	if err != nil {
		r.errorf(n, "%s: %v", field, err)
		return false
	}
	v.SetString(selector.String())
	return true
}

// decodeHeaderValues takes the values of a header that is sent several times.
func (r *resolver) decodeHeaderValues(n *node, field string, header *step.Header) bool {
	if len(n.items) == 0 || slices.ContainsFunc(n.items, func(item *node) bool { return item.kind == list }) {
		r.errorf(n, "%s: needs a value, or a list of one or more values", field)
		return false
	}
	ok := r.decode(n.items[0], field, header)
	for _, item := range n.items[1:] {
		for header.Next != nil { // An item's ${{ }} may have given a list.
			header = header.Next
		}
		header.Next = &step.Header{}
		ok = r.decode(item, field, header.Next) && ok
	}
	return ok
}

// decodeSlice takes a single value as a list of one.
func (r *resolver) decodeSlice(n *node, field string, v reflect.Value) bool {
	items := []*node{n}
	if n.kind == list {
		items = n.items
	}
	v.Set(reflect.MakeSlice(v.Type(), len(items), len(items)))
	ok := true
	for i, item := range items {
		ok = r.decodeValue(item, field, v.Index(i)) && ok
	}
	return ok
}

func (r *resolver) decodeMap(n *node, field string, v reflect.Value) bool {
	entries := r.mappingOf(n, field)
	v.Set(reflect.MakeMap(v.Type()))
	ok := entries == n
	for i, key := range entries.keys {
		r.checkKey(key, field)
		value := reflect.New(v.Type().Elem()).Elem()
		ok = r.decodeValue(entries.items[i], field+"."+key.text, value) && ok
		v.SetMapIndex(reflect.ValueOf(key.text).Convert(v.Type().Key()), value)
	}
	return ok
}

func (r *resolver) decodeStruct(n *node, field string, v reflect.Value) bool {
	fields := fieldsOf(v.Type())
	if short, ok := shortField(v.Type()); ok && (n.kind == scalar || n.kind == list && short.Type.Kind() == reflect.Slice) {
		r.given[field+"."+jsonName(short)] = true
		return r.decodeValue(n, field, v.FieldByIndex(short.Index))
	}
	entries := r.mappingOf(n, field)
	ok := entries == n
	for i, key := range entries.keys {
		if f, known := fields[key.text]; known {
			ok = r.decodeValue(entries.items[i], field+"."+key.text, v.FieldByIndex(f.Index)) && ok
			continue
		}
		if fault, isFault := v.Addr().Interface().(*step.Fault); isFault {
			if kind, known := r.kinds.Fault(key.text); known {
				ok = r.decodeOwnFault(kind, key, entries.items[i], fault) && ok
				continue
			}
		}
		hint := r.hint(key.text, fieldNames(v.Type()))
		if slices.Contains(commonFields, key.text) {
			hint = "a step's " + key.text + " stands beside its kind, not inside"
		}
		r.errorf(key, "unknown field %s in %s: %s", key.text, field, hint)
		ok = false
	}
	return ok
}

// fieldsOf gives a struct's fields by their JSON names.
func fieldsOf(t reflect.Type) map[string]reflect.StructField {
	fields := map[string]reflect.StructField{}
	for _, f := range reflect.VisibleFields(t) {
		if name := jsonName(f); !f.Anonymous && f.IsExported() && name != "-" && f.Tag.Get("step") != "-" {
			fields[name] = f
		}
	}
	return fields
}

func fieldNames(t reflect.Type) []string { return slices.Sorted(maps.Keys(fieldsOf(t))) }

func jsonName(f reflect.StructField) string {
	name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
	return cmp.Or(name, f.Name)
}

// givenIn lists the fields of parent that were given a value.
func (r *resolver) givenIn(parent string) map[string]bool {
	given := map[string]bool{}
	for field := range r.given {
		if name, ok := strings.CutPrefix(field, parent+"."); ok {
			given[name] = true
		}
	}
	return given
}

// shortField gives the field of a struct that a bare value fills.
func shortField(t reflect.Type) (reflect.StructField, bool) {
	if t.Kind() == reflect.Struct {
		for _, f := range reflect.VisibleFields(t) {
			if f.Tag.Get("step") == "short" {
				return f, true
			}
		}
	}
	return reflect.StructField{}, false
}

// shortType gives the type that a bare value ends up in.
func shortType(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if short, ok := shortField(t); ok {
		return short.Type
	}
	return t
}
