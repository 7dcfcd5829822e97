package embedded

import (
	"bytes"
	"encoding/json"
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/converter"

	"github.com/longhaul-tests/longhaul/internal/machine/home"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/result"
)

func newConverter(t *testing.T) converter.DataConverter {
	e, err := Open(home.Home{Dir: t.TempDir()}, nil)
	require.NoError(t, err)
	return e.Converter
}

func TestATestIsSealedAndItsFiguresAreNot(t *testing.T) {
	c := newConverter(t)
	record := result.Record{
		ID: "r", Reason: "too slow", Params: map[string]any{"reason": "PRIVATE"}, Gates: []result.Gate{{Expr: "PRIVATE", Reason: "too slow"}},
		Steps: []result.Step{{ID: "a", Metrics: map[string]any{"rate": 5.0}}},
	}
	for _, value := range []any{
		protocol.Request{Test: "a.yaml", Source: "PRIVATE", Params: map[string]json.RawMessage{"a": []byte(`"PRIVATE"`)}, Cluster: &protocol.ClusterFile{Source: "PRIVATE"}},
		protocol.StepInput{ID: "a", Config: []byte(`{"headers":{"message":"PRIVATE"}}`), State: []byte(`["PRIVATE"]`)},
		protocol.Resolved{Plan: protocol.Plan{Description: "PRIVATE"}},
		protocol.JudgeInput{Gates: []string{"PRIVATE"}},
		protocol.SaveInput{Record: record}, record, "a summary", true,
	} {
		p, err := c.ToPayload(value)
		require.NoError(t, err)
		assert.NotContains(t, p.String(), "PRIVATE")
		assert.True(t, json.Valid(p.GetData()))
		back := reflect.New(reflect.TypeOf(value))
		require.NoError(t, c.FromPayload(p, back.Interface()))
		assert.Equal(t, value, back.Elem().Interface())
	}

	p, err := c.ToPayload(record)
	require.NoError(t, err)
	var shown result.Record
	require.NoError(t, json.Unmarshal(p.GetData(), &shown))
	record.Params, record.Gates[0].Expr = nil, ""
	assert.Equal(t, record, shown)
}

func TestASealedPayloadCannotBeChanged(t *testing.T) {
	c := newConverter(t)
	p, err := c.ToPayload(protocol.Request{Test: "a", Source: "steps: []"})
	require.NoError(t, err)
	var request protocol.Request
	assert.ErrorIs(t, newConverter(t).FromPayload(p, &request), errUnsigned, "another home's")

	data := p.GetData()
	p.Data = bytes.Replace(data, []byte(`"a"`), []byte(`"b"`), 1)
	assert.ErrorIs(t, c.FromPayload(p, &request), errUnsigned)
	p.Data = data
	delete(p.Metadata, sealedKey)
	assert.ErrorIs(t, c.FromPayload(p, &request), errUnsigned)
}
