package protocol

import (
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/base/suggest"
)

// UnmarshalJSON never fails: people type this input into the Temporal UI, so what is
// wrong with it goes into Invalid, and becomes the run's reason. An unknown field is
// wrong too, or a misspelt "size" would start a day-long test.
func (r *Request) UnmarshalJSON(encoded []byte) error {
	type plain Request
	if err := decodeStrictly(encoded, (*plain)(r)); err != nil {
		r.Invalid = err.Error()
	}
	return nil
}

// UnmarshalJSON takes a name by itself as the short form.
func (s *SuiteRequest) UnmarshalJSON(encoded []byte) error {
	type plain SuiteRequest
	if json.Unmarshal(encoded, &s.Name) == nil {
		return nil
	}
	if err := decodeStrictly(encoded, (*plain)(s)); err != nil {
		return fmt.Errorf("suite: %w", err)
	}
	return nil
}

func decodeStrictly[T any](encoded []byte, into *T) error {
	var given map[string]json.RawMessage
	if json.Unmarshal(encoded, &given) != nil {
		return errors.New("it must be a JSON object")
	}
	err := json.Unmarshal(encoded, into)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("%s needs %s, and has a JSON %s", wrong.Field, describe(wrong.Type), wrong.Value)
	} else if err != nil {
		return err
	}
	var known []string
	for field := range reflect.TypeFor[T]().Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		known = append(known, name)
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		// Some SDKs write "Test", which JSON's decoder takes.
		if !slices.Contains(known, strings.ToLower(name)) {
			return fmt.Errorf("unknown field %s: %s", name, suggest.Hint(name, known))
		}
	}
	return nil
}

func describe(t reflect.Type) string {
	if reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]()) {
		return "text"
	}
	switch t.Kind() {
	case reflect.String:
		return "text"
	case reflect.Bool:
		return "true or false"
	case reflect.Slice:
		return "a list"
	case reflect.Map, reflect.Struct:
		return "an object"
	default:
		return "a number"
	}
}
