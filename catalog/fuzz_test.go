package catalog_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/catalog"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/spec"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/workflows"
)

func FuzzResolveSuite(f *testing.F) {
	kinds, err := workflows.Kinds()
	require.NoError(f, err)
	f.Add("tests: [many-actors]")
	f.Add("name: n\nmax_parallel: 2\nsize: smoke\ntimeout: 1h\nmatrix: {ray_version: [2.53.0, 2.54.0]}\ntests:\n" +
		"  - {test: serve-soak, name: a, team: t, params: {round: 20m}, matrix: {tool: [builtin, hey]}, stable: '${{ tool != \"hey\" }}'}\n")
	f.Add("x-a: &a {test: many-actors}\nparams: {v: 1}\ntests: [{<<: *a, name: b, cluster: '${{ v }}'}, *a, other.yaml]")
	f.Fuzz(func(t *testing.T, source string) {
		if !spec.IsSuite(source) {
			return
		}
		plan, err := catalog.ResolveSuite(protocol.Request{Test: "suite.yaml", Source: source}, kinds)
		if code, reason := verdict.Of(err); err != nil {
			require.Equal(t, result.ExitInvalidInput, code, reason)
			require.Regexp(t, `(?s)^suite\.yaml:[1-9]\d*: `, reason)
			return
		}
		_, err = json.Marshal(plan)
		require.NoError(t, err)
		names := map[string]bool{}
		for _, member := range plan.Members {
			names[member.Name] = true
		}
		require.NotEmpty(t, names)
		require.Len(t, names, len(plan.Members), "each run has an id of its own")
	})
}
