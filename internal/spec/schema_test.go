package spec_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/workflow"
	"go.yaml.in/yaml/v3"

	"github.com/longhaul-tests/longhaul/catalog"
	"github.com/longhaul-tests/longhaul/internal/spec"
	"github.com/longhaul-tests/longhaul/step"
	"github.com/longhaul-tests/longhaul/workflows"
)

func schemaText(t *testing.T, more ...step.Kind) []byte {
	kinds, err := workflows.Kinds(more...)
	require.NoError(t, err)
	text, err := spec.Schema(kinds)
	require.NoError(t, err)
	return text
}

// editor checks a file as an editor would.
func editor(t *testing.T, more ...step.Kind) func(source string) error {
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(schemaText(t, more...)))
	require.NoError(t, err)
	compiler := jsonschema.NewCompiler()
	require.NoError(t, compiler.AddResource("schema.json", document))
	schema, err := compiler.Compile("schema.json")
	require.NoError(t, err)
	return func(source string) error {
		var value any
		require.NoError(t, yaml.Unmarshal([]byte(source), &value), source)
		return schema.Validate(value)
	}
}

// fieldSchema is what the tests read of a schema.
type fieldSchema struct {
	Description string
	Examples    []string
	Properties  map[string]*fieldSchema
	Definitions map[string]*fieldSchema
	// AdditionalProperties is false, or the schema of a mapping's values.
	AdditionalProperties json.RawMessage
}

func builtInSchema(t *testing.T) (root *fieldSchema) {
	require.NoError(t, json.Unmarshal(schemaText(t), &root))
	return root
}

// walk visits the fields within s, at any depth, in order of their paths.
func (s *fieldSchema) walk(prefix string, visit func(path string, field *fieldSchema)) {
	for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
		visit(prefix+name, s.Properties[name])
		s.Properties[name].walk(prefix+name+".", visit)
	}
	var values fieldSchema
	if json.Unmarshal(s.AdditionalProperties, &values) == nil {
		values.walk(prefix+"*.", visit)
	}
}

func TestTheSchemaTakesTheBuiltInTests(t *testing.T) {
	check := editor(t)
	for _, name := range catalog.Names() {
		source, err := catalog.Source(name)
		require.NoError(t, err)
		assert.NoError(t, check(source), name)
	}
}

func TestTheSchemaAgreesWithTheResolver(t *testing.T) {
	check := editor(t, own)
	const load = "load: {url: /, duration: 1m, "
	for oneStep, valid := range map[string]bool{
		"sleep: 5 min": true, "sleep: 0": true, "sleep: forever": true, "sleep: {duration: 1.5h}": true, "sleep: 5": false, "sleep: [1s]": false,
		"actors: 5": true, "actors: [5, '${{ n }}']": true, "actors: many": false, "wait_nodes: '2'": true, "wait_nodes: 1.5": false,
		"command: true": true, "command: {run: ls, env: {A: 1}}": true, "command: {run: ls, env: [A]}": false,
		"own: {counts: 1, extra: {a: [b]}}": true, "own: {count: 1}": false, "own: ": true,
		"parallel: [sleep: 1s, parallel: [check: /]]": true, "parallel: []": false, "parallel: [slep: 1s]": false,
		"id: a": false, "sleep: 1s, check: /": false, "sleep: 1s, id: a, setup: yes, timeout: 2d": true,
		load + "rate: '${{ n }}', insecure: no, retries: 1, retry_on: 503, connections: null}": true, load + "insecure: maybe}": false,
		load + "headers: {A: 1, B: {env: C}}}": true, load + "headers: {B: {environment: C}}}": false,
	} {
		source := "$schema: s\nx-a: 1\nparams: {n: 2}\ncluster: local\nsteps: [{" + oneStep + "}]"
		_, err := resolve(source, "")
		assert.Equal(t, valid, err == nil, "the resolver on %s: %v", oneStep, err)
		err = check(source)
		assert.Equal(t, valid, err == nil, "the schema on %s: %v", oneStep, err)
	}
	for _, wrong := range []string{"gate: []", "cluster: locale", "cluster: {local: {}, attach: {}}", "cluster: {local: {node: 1}}", "gates: [{a: b}]"} {
		assert.Error(t, check(wrong+"\nsteps: [sleep: 1s]"), wrong)
	}
}

func TestTheOfferedChoicesAreTaken(t *testing.T) {
	places := map[string]string{
		"cluster.kuberay.image_pull_policy": "cluster: {kuberay: {image_pull_policy: %s}}\nsteps: [sleep: 1s]",
		"load.tool":                         "cluster: kuberay\nsteps: [load: {url: /, duration: 1m, tool: %s}]",
		"load.on":                           "cluster: kuberay\nsteps: [load: {url: /, duration: 1m, on: %s}]",
		"warm_up.on":                        "cluster: kuberay\nsteps: [warm_up: {url: /, on: %s}]",
		"serve.app":                         "cluster: kuberay\nsteps: [serve: {app: %s}]",
	}
	root := builtInSchema(t)
	try := func(path string, field *fieldSchema) {
		if place, ok := places[path]; ok && len(field.Examples) > 0 {
			delete(places, path)
			for _, choice := range field.Examples {
				if _, err := resolve(fmt.Sprintf(place, choice), ""); choice == "manifest" {
					assert.ErrorContains(t, err, "needs a cluster with the manifest")
				} else {
					assert.NoError(t, err)
				}
			}
		}
	}
	root.walk("", try)
	root.Definitions["step"].walk("", try)
	assert.Empty(t, places)
}

func TestTheSchemaOfAConfigThatHoldsItself(t *testing.T) {
	type tree struct {
		Children []tree `json:"children"`
	}
	check := editor(t, step.NewKind("tree", func(workflow.Context, step.Handle, tree) (step.Output, error) { return step.Output{}, nil }))
	assert.NoError(t, check("steps: [tree: {children: [children: []]}]"))
}
