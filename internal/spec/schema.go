package spec

import (
	"encoding"
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/load/tool"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/step"
)

// Schema gives the JSON Schema of a test file that may use these kinds. It has
// the names and types that [Resolve] takes, but not its ranges or its rules between fields.
func Schema(kinds *step.Registry) ([]byte, error) {
	steps := &schema{Description: "a list of steps", Type: []string{"array"}, MinItems: 1, Items: &schema{Ref: "#/definitions/step"}}
	oneStep := schemaOf(reflect.TypeFor[besideKind](), "")
	oneStep.Type, oneStep.Pattern = []string{"object"}, ""
	oneStep.Properties[protocol.ParallelKind] = steps
	oneStep.Properties[protocol.SequenceKind] = steps
	oneKind := []*schema{{Required: []string{protocol.ParallelKind}}, {Required: []string{protocol.SequenceKind}}}
	for _, kind := range kinds.Kinds() {
		oneStep.Properties[kind.Name()] = schemaOf(reflect.TypeOf(kind.NewConfig()), kind.Name())
		oneKind = append(oneKind, &schema{Required: []string{kind.Name()}})
	}
	oneStep.OneOf = oneKind
	for _, fault := range kinds.Faults() {
		oneStep.Properties["chaos"].Properties["faults"].Properties[fault.Name()] = schemaOf(reflect.TypeOf(fault.NewConfig()), fault.Name())
	}

	root := schemaOf(reflect.TypeFor[testFile](), "")
	root.Dialect, root.Title = "http://json-schema.org/draft-07/schema#", "longhaul test file"
	root.Type, root.Pattern, root.Required = []string{"object"}, "", []string{"steps"}
	root.PatternProperties = map[string]*schema{`^(x-|\$schema$)`: {}}
	root.Definitions = map[string]*schema{"step": oneStep}
	root.Properties["steps"] = new(*steps)
	root.Properties["steps"].Items = &schema{If: &schema{Type: []string{"string"}}, Then: &schema{Pattern: `\$\{\{`}, Else: steps.Items}
	regression := root.Properties["no_regression"]
	regression.allow("true, false or "+regression.Description, "boolean")
	root.Properties["monitor"].allow("false, or a mapping of fields", "boolean")
	root.Properties["gates"] = &schema{Description: "a list of expressions", Type: []string{"array", "null"}, Items: &schema{
		Type: []string{"boolean", "object", "string"}, AdditionalProperties: false,
		Properties: map[string]*schema{"no_regression": regression},
	}}
	cluster, names := root.Properties["cluster"], fieldNames(reflect.TypeFor[clusterKinds]())
	cluster.Description = "one of " + strings.Join(names, ", ") + ", by name or with its fields"
	cluster.Pattern, cluster.Examples, cluster.MaxProperties = "^("+strings.Join(names, "|")+`)$|\$\{\{`, names, 1
	encoded, err := json.MarshalIndent(root, "", "  ")
	return append(encoded, '\n'), err
}

// schema lists several types where JSON Schema would allow an anyOf. Each keyword
// applies to one type only, and editors then give plain errors.
type schema struct {
	Dialect     string `json:"$schema,omitempty"`
	Ref         string `json:"$ref,omitempty"`
	Title       string `json:"title,omitempty"`
	Description string `json:"description,omitempty"`

	Type     []string `json:"type,omitempty"`
	Pattern  string   `json:"pattern,omitempty"`
	Maximum  *int     `json:"maximum,omitempty"`
	Examples []string `json:"examples,omitempty"`

	If   *schema `json:"if,omitempty"`
	Then *schema `json:"then,omitempty"`
	Else *schema `json:"else,omitempty"`

	Items    *schema `json:"items,omitempty"`
	MinItems int     `json:"minItems,omitempty"`

	Required             []string           `json:"required,omitempty"`
	MaxProperties        int                `json:"maxProperties,omitempty"`
	AdditionalProperties any                `json:"additionalProperties,omitempty"`
	PatternProperties    map[string]*schema `json:"patternProperties,omitempty"`
	Properties           map[string]*schema `json:"properties,omitempty"`
	OneOf                []*schema          `json:"oneOf,omitempty"`
	Definitions          map[string]*schema `json:"definitions,omitempty"`
}

// unset matches the text that any field takes: an expression, or nothing.
const unset = `\$\{\{|^$`

var (
	textKinds = map[reflect.Type]string{
		reflect.TypeFor[step.URL]():       "a URL, or a path on the cluster's Serve endpoint",
		reflect.TypeFor[step.Shell]():     "a shell script",
		reflect.TypeFor[step.Path]():      "a path from the test file, which is shipped",
		reflect.TypeFor[step.Image]():     "a container image",
		reflect.TypeFor[step.Namespace](): "a Kubernetes namespace",
	}
	// offered are the values that editors complete. The kinds themselves refuse any other.
	offered = map[string][]string{
		"load.tool":                 slices.Sorted(slices.Values(tool.Names())),
		"load.on":                   {"worker", "every_node", "pod"},
		"warm_up.on":                {"worker", "every_node"},
		"load.stream":               {step.StreamSSE, step.StreamOpenAI, step.StreamLines},
		"load.arrivals":             {"even", step.Poisson},
		"serve.app":                 {"echo", "hey", "tokens", "graph", "manifest"},
		"chaos.order":               {"in_turn", "random"},
		"upgrade.expect":            {"success", "failure"},
		"kuberay.image_pull_policy": {"Always", "IfNotPresent", "Never"},
	}
)

// schemaOf follows decodeValue. Outer has the types that enclose t.
func schemaOf(t reflect.Type, field string, outer ...reflect.Type) *schema {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if t.Kind() == reflect.Interface || slices.Contains(outer, t) {
		return &schema{Description: "any value"}
	}
	outer = append(outer, t)
	s := &schema{Type: []string{"null", "string"}, Pattern: unset, Examples: offered[strings.TrimPrefix(field, "cluster.")]}
	switch zero := reflect.Zero(t); {
	case t == reflect.TypeFor[step.Duration]():
		s.allow("a duration, like 90s or 1h30m", "integer")
		s.Pattern, s.Maximum = unset+`|^\s*(0|[Ff]orever|FOREVER|[\d.].*[A-Za-z])\s*$`, new(0)
	case t == reflect.TypeFor[step.Selector]():
		s.allow("a label selector, or a mapping of labels", "object")
		s.Pattern = ""
	case t == reflect.TypeFor[step.Statuses]():
		s.allow("a status like 302 or 2xx", "integer")
		s.Pattern += `|^[1-5](\d\d|xx|XX)$`
		s.Items = new(*s)
		s.allow(s.Description+", or a list of those", "array")
	case t.Kind() == reflect.String || reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]()):
		s.allow("text", "boolean", "number")
		s.Pattern = ""
		if textKinds[t] != "" {
			s.Description = textKinds[t]
		}
	case t.Kind() == reflect.Bool:
		s.allow("true or false", "boolean")
		s.Pattern += `|^(true|false|yes|no|on|off|True|False|Yes|No|On|Off|TRUE|FALSE|YES|NO|ON|OFF)$`
	case zero.CanFloat():
		s.allow("a number", "number")
		s.Pattern += `|^[-+\d_.eE]+$`
	case zero.CanInt() || zero.CanUint():
		s.allow("a whole number", "integer")
		s.Pattern += `|^[-+\d_.eE]+$`
	case t.Kind() == reflect.Slice:
		item := schemaOf(t.Elem(), field, outer...)
		*s = *item // A single value is a list of one.
		s.Items = item
		s.allow("a list, each "+item.Description, "array")
	case t.Kind() == reflect.Map:
		value := schemaOf(t.Elem(), field+".*", outer...)
		s.AdditionalProperties = value
		s.allow("a mapping of names, each to "+value.Description, "object")
	case t == reflect.TypeFor[step.Header]():
		s.addFields(t, field, outer)
		s.Items = new(*s)
		s.allow(s.Description+", or a list of those", "array")
	case t.Kind() == reflect.Struct:
		s.addFields(t, field, outer)
	}
	return s
}

// allow adds types, unless the schema already allows any.
func (s *schema) allow(description string, types ...string) {
	s.Description = description
	if s.Type != nil {
		s.Type = slices.Compact(slices.Sorted(slices.Values(slices.Concat(s.Type, types))))
	}
}

func (s *schema) addFields(t reflect.Type, field string, outer []reflect.Type) {
	s.AdditionalProperties, s.Properties = false, map[string]*schema{}
	for name, f := range fieldsOf(t) {
		s.Properties[name] = schemaOf(f.Type, strings.TrimPrefix(field+"."+name, "."), outer...)
	}
	s.allow("a mapping of fields", "object")
	if short, ok := shortField(t); ok {
		bare := s.Properties[jsonName(short)]
		s.allow("a mapping of fields, or its "+jsonName(short)+" alone", bare.Type...)
		s.Pattern, s.Maximum, s.Examples, s.Items = bare.Pattern, bare.Maximum, bare.Examples, bare.Items
	}
}
