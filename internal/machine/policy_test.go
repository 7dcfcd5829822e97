package machine

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/workflow"

	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

func kindOf[C any](name string) step.Kind {
	return step.NewKind(name, func(workflow.Context, step.Handle, C) (step.Output, error) { return step.Output{}, nil })
}

func testKinds(t *testing.T) *step.Registry {
	type own struct {
		Results string
		Data    []step.Path
	}
	kinds, err := step.NewRegistry(kindOf[step.Command]("command"), kindOf[step.Load]("load"), kindOf[step.Serve]("serve"), kindOf[own]("own"),
		kindOf[own]("script").WithTraits(step.Traits{RunsCode: true}))
	require.NoError(t, err)
	return kinds
}

// input reads an activity's input as Temporal would.
func input[In, Out any](t *testing.T, _ protocol.Activity[In, Out], text string) (in In) {
	require.NoError(t, json.Unmarshal([]byte(text), &in))
	return in
}

func assertRefused(t *testing.T, p Policy, in any, what string) {
	t.Helper()
	code, reason := verdict.Of(p.PermitInput(in))
	assert.Equal(t, result.ExitUsage, code, what)
	assert.Contains(t, reason, "the worker refuses "+what)
}

func TestEachLimitRefusesItsOwnAndNothingElse(t *testing.T) {
	kinds := testKinds(t)
	code, namespaces := Policy{RefuseCode: true, Variables: []string{"TOKEN"}, Kinds: kinds}, Policy{Namespaces: []string{"tests"}, Kinds: kinds}
	stores := Policy{Stores: []string{"/results", "s3://bucket/runs"}, Kinds: kinds}
	for _, c := range []struct {
		policy Policy
		in     any
		what   string
	}{
		{code, input(t, protocol.RunCommand, `{}`), "a command"},
		{code, input(t, protocol.PrepareKubernetes, `{"plan": {"steps": [{"kind": "parallel", "members": [{"id": "a", "kind": "command"}]}]}}`), "a command, in the step a"},
		{code, input(t, protocol.PrepareKubernetes, `{"plan": {"steps": [{"id": "a", "kind": "script", "traits": {"waits": true}}]}}`), "a script, in the step a"},
		{code, input(t, protocol.StartCluster, `{"cluster": {"local": {}}}`), "a local cluster"},
		{code, input(t, protocol.CollectLoad, `{"config": {"locustfile": "a.py", "on": "worker"}}`), "a locustfile"},
		{code, input(t, protocol.CollectLoad, `{"config": {"working_dir": "code", "on": "Pod"}}`), "a locustfile"},
		{code, input(t, protocol.CollectLoad, `{"config": {"binary": "/bin/sh", "on": "pod"}}`), "a binary"},
		{code, input(t, protocol.WarmUp, `{"config": {"binary": "/bin/sh"}}`), "a binary"},
		{code, input(t, protocol.WatchKubeRay, `{"kubernetes": {"kubeconfig": "/a"}}`), "a kubeconfig"},
		{code, input(t, protocol.StartKubeRay, `{"plan": {"cluster": {"kuberay": {"kubeconfig": "/a"}}}}`), "a kubeconfig"},
		{code, input(t, protocol.StartKubeRay, `{"plan": {"cluster": {"kuberay": {"install_operator": "file:///a"}}}}`), "install_operator from a URL"},
		{code, input(t, protocol.Check, `{"config": {"headers": {"A": {"env": "KEY"}}}}`), "to give a test its variable KEY"},
		{code, input(t, protocol.CollectLoad, `{"config": {"query": {"a": {"env": "KEY"}}}}`), "to give a test its variable KEY"},
		{code, input(t, protocol.FollowJob, `{"config": {"env": {"A": {"env": "KEY"}}}}`), "to give a test its variable KEY"},
		{code, input(t, protocol.Attach, `{"cluster": {"attach": {"token_env": "KEY"}}}`), "to give a test its variable KEY"},

		{namespaces, input(t, protocol.CleanUpKubernetes, `{"kubernetes": {"namespace": "prod"}}`), "the namespace prod (it may use tests)"},
		{namespaces, input(t, protocol.PickVictim, `{"config": {"selector": "a=b", "namespace": "prod"}}`), "the namespace prod"},
		{namespaces, input(t, protocol.PickVictim, `{"config": {"selector": "a=b"}}`), "a selector for all namespaces"},
		{namespaces, input(t, protocol.InjectFault, `{"victim": {"namespace": "prod"}}`), "the namespace prod"},
		{namespaces, input(t, protocol.StartKubeRay, `{"plan": {"cluster": {"kuberay": {"install_operator": "true"}}}}`), "install_operator, which"},
		{namespaces, protocol.SweepRequest{Namespaces: []string{"tests", "prod"}}, "the namespace prod"},

		{stores, input(t, protocol.Resolve, `{"results": "/results2"}`), "the store /results2"},
		{stores, input(t, protocol.SaveRecord, `{"env": {"results": "/results/../etc"}}`), "the store /results/../etc"},
		{stores, input(t, protocol.CollectLoad, `{"env": {"results": "s3://bucket/runs/other-run"}}`), "the store s3://bucket/runs/other-run"},
	} {
		assertRefused(t, c.policy, c.in, c.what)
		assert.NoError(t, Policy{Kinds: kinds}.PermitInput(c.in), c.what)
	}

	all := Policy{RefuseCode: true, Variables: code.Variables, Namespaces: namespaces.Namespaces, Stores: stores.Stores, Kinds: kinds}
	assert.NoError(t, all.PermitInput(input(t, protocol.Resolve, `{"test": "a"}`), input(t, protocol.StartKubeRay, `{
		"env": {"results": "s3://bucket/runs/", "workspace": "/work/a.1.b", "kubernetes": {"namespace": "tests"}},
		"plan": {"cluster": {"kuberay": {}}, "params": {"Results": "/etc"}, "steps": [
			{"id": "a", "kind": "load", "config": {"on": "pod", "locustfile": "_up/a.py", "working_dir": ".", "headers": {"A": {"env": "TOKEN"}}}},
			{"id": "b", "kind": "own", "config": {"Results": "a word of the team's"}}]}}`)))
}

func TestNoPolicyAllowsAWayOutOfTheRunsFolder(t *testing.T) {
	for what, in := range map[string]any{
		"the step id ../../a":       input(t, protocol.StopLoad, `{"step_id": "../../a"}`),
		"the step id ..":            input(t, protocol.CollectLoad, `{"step_id": ".."}`),
		"the step id a/../../b":     input(t, protocol.AwaitLoads, `{"config": {"after": ["a/../../b"]}}`),
		"the step id ../c":          input(t, protocol.CollectFaults, `{"steps": ["../c"]}`),
		"the path ../a":             input(t, protocol.FollowJob, `{"config": {"working_dir": "../a"}}`),
		"the path /etc":             input(t, protocol.RunCommand, `{"config": {"working_dir": "/etc"}}`),
		"the path ../b":             input(t, protocol.StartKubeRay, `{"plan": {"cluster": {"kuberay": {"operator_file": "../b"}}}}`),
		"the path ../c":             input(t, protocol.StartKubeRay, `{"plan": {"steps": [{"kind": "serve", "config": {"config": "../c"}}]}}`),
		"the path ../d":             input(t, protocol.StartKubeRay, `{"plan": {"steps": [{"kind": "own", "config": {"Data": ["../d"]}}]}}`),
		"the workspace /w/.machine": input(t, protocol.CleanUp, `{"workspace": "/w/.machine"}`),
		"the workspace /w/a/../b":   input(t, protocol.CleanUp, `{"workspace": "/w/a/../b"}`),
	} {
		assertRefused(t, Policy{Kinds: testKinds(t)}, in, what)
	}
}

func TestWhatThePolicyCannotJudgeIsRefused(t *testing.T) {
	type misspelt struct {
		Target string `policy:"namspace"`
	}
	type renamed struct {
		AnyName string `policy:"step"`
	}
	for what, in := range map[string]any{
		"the unknown kind shell, in the step a":       input(t, protocol.StartKubeRay, `{"plan": {"steps": [{"id": "a", "kind": "shell"}]}}`),
		"a config that it cannot read, in the step a": input(t, protocol.StartKubeRay, `{"plan": {"steps": [{"id": "a", "kind": "load", "config": {"on": 1}}]}}`),
		"the field Target, whose policy tag":          misspelt{},
		"the step id ../a":                            renamed{"../a"},
	} {
		assertRefused(t, Policy{Kinds: testKinds(t)}, in, what)
	}
}
