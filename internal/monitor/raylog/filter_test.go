package raylog

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/longhaul-tests/longhaul/result"
)

func TestAFilterKeepsEntriesWhole(t *testing.T) {
	const raylet, worker, events = "==> raylet.out <==\n", "==> worker-1.err <==\n", "==> events.log <==\n"
	const warning, actor = "2026-01-01T11:00:00.000Z Warning Pod/head BackOff: again\n", ":actor_name:ProxyActor\n"
	pod := "==> head.log <==\n2026-01-01T11:59:59.999Z " + failed + prefixed("2026-01-01T12:00:00.001Z ", badInput)
	const later = "2026-01-01T12:30:00.000Z printed\n"
	log := replicaFile + access + failed + raylet + rayletError + replicaFile + badInput + access +
		worker + actor + access + badInput + "printed\n" + events + warning + pod + later
	for name, c := range map[string]struct {
		Selection
		want string
	}{
		"all": {Selection{}, log},
		"level": {
			Selection{Level: Warning},
			replicaFile + failed + raylet + rayletError + replicaFile + badInput + worker + badInput + events + warning + pod,
		},
		"roles": {
			Selection{Roles: []result.Role{result.Raylet, result.Proxy}},
			raylet + rayletError + worker + actor + access + badInput + "printed\n",
		},
		"times": {Selection{Since: at("10:00:01"), Until: at("10:59:00")}, replicaFile + failed + badInput + worker + actor},
		"zone":  {Selection{Until: at("08:00:01"), Zone: 3600, Level: Error}, raylet + rayletError},
		"pod":   {Selection{Since: at("12:00:00")}, worker + actor + "==> head.log <==\n" + later},
	} {
		filter, got := Filter{Selection: c.Selection}, ""
		for piece := range slices.Chunk([]byte(log[:len(log)-1]), 11) {
			got += filter.Apply(string(piece))
		}
		assert.Equal(t, c.want, got+filter.Flush(), name)
	}
}

func TestLevelsOfOtherFormats(t *testing.T) {
	for text, want := range map[string]Level{
		"[2026-01-01 10:00:00,123] host/WARNING/locust.main: slow": Warning, "2026-01-01 10:00:00 - app - CRITICAL - down": Fatal,
		"ERROR:root:no": Error, `{"asctime":"2026-01-01 10:00:00,123","levelname":"E"}`: Error, "E is a letter": 0, "ERRORS: 0": 0,
	} {
		assert.Equal(t, want, parse(text, 0).level, text)
	}
}
