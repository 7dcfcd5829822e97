package spec_test

import (
	"encoding/json"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
)

// FuzzResolve reaches the parsers of test files, manifests, --set, ${{ }}, shell quoting and gates.
func FuzzResolve(f *testing.F) {
	f.Add("params: {text: [1], b: 2.10}\nsizes: {s: {b: 1}}\ncluster: local\nsteps:\n  - parallel:\n    - load: {url: '/?${{ b }}', until: x}\n"+
		"    - {id: x, command: 'echo ${{ text }}'}\ngates: [load.rate > b, 'x.a[0] ?? 1 < seconds(\"1m\")']", "", "[2, 3]")
	f.Add("x-a: &a {url: 'http://h/'}\nsteps: [{check: {<<: [*a], headers: {A: {env: B}}}, timeout: 1m}, own: {counts: 1}]", "", "")
	f.Add(`{"params": {"text": null}, "cluster": {"attach": {"address": "h:1"}}, "steps": [{"job": "a \"$(b '${{ text }}')\" <<E # c\n${{ text }}\nE"}]}`, "", "a b")
	f.Add("cluster: {kuberay: {worker_groups: [{workers: 2}]}}\nsteps: [parallel: [kill_pods: {duration: 1m}, actors: [1]], serve: echo]", "", "")
	f.Add(withManifest, rayService, "a: b")
	f.Fuzz(func(t *testing.T, source, manifest, text string) {
		var set []string
		if text != "" {
			set = []string{"text=" + text}
		}
		plan, err := resolveWith(fstest.MapFS{"m.yaml": {Data: []byte(manifest)}}, source, "", set...)
		switch code, reason := verdict.Of(err); {
		case err == nil:
			_, err = json.Marshal(plan)
			require.NoError(t, err)
		case code == 10:
			require.NotEmpty(t, set)
		default:
			require.Equal(t, 11, code)
			require.Regexp(t, `(?s)^.+:[1-9]\d*: `, reason)
		}
	})
}
