package cli

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/result"
)

// homeStore is the default store of a new home.
func homeStore(t *testing.T) store.Store {
	inFolderOfSpeeds(t, nil)
	s, err := store.Open(filepath.Join(os.Getenv("LONGHAUL_HOME"), "results"))
	require.NoError(t, err)
	return s
}

func savePassed(t *testing.T, s store.Store, record result.Record) {
	record.Schema, record.Attempt, record.Status, record.ExitCode = 1, 1, result.Passed, new(0)
	require.NoError(t, store.SaveRecord(t.Context(), s, record))
}

func TestLogsOfARunAndOfItsSuite(t *testing.T) {
	const (
		traceback = "Traceback (most recent call last):\n  File \"app.py\", line 3, in get\nKeyError: 1\n"
		replica   = "==> serve/replica_app_Model_1.log <==\n"
		early     = "ERROR 2026-01-01 10:05:00,000 app_Model 1 -- Request failed.\n" + traceback
		late      = "ERROR 2026-01-01 10:55:00,000 app_Model 1 -- Request failed.\n" + traceback
		raylet    = "==> raylet.out <==\n[2026-01-01 10:56:00,000 I 1 1] (raylet) a.cc:1: fine\n"
	)
	s, start := homeStore(t), time.Date(2026, 1, 1, 10, 0, 0, 0, time.Local)
	run := result.Record{ID: "s.a", StartedAt: start, EndedAt: start.Add(time.Hour), Steps: []result.Step{{ID: "job", Attempt: 1}}}
	savePassed(t, s, run)
	savePassed(t, s, result.Record{ID: "s.b"})
	savePassed(t, s, result.Record{ID: "s", Kind: result.KindSuite, Runs: []result.Member{{ID: "s.a"}, {ID: "s.b"}, {ID: "s.skipped"}}})
	a, b := store.AttemptOf("s.a", 1), store.AttemptOf("s.b", 1)
	for key, content := range map[string]string{
		a.ClusterLog().Key(1): replica + early, a.ClusterLog().Key(2): raylet + replica + late, a.StepLog("job").Key(1): "ERROR: no newline",
		a.Stacks(): "stuck\n", b.ClusterLog().Key(1): raylet,
	} {
		require.NoError(t, store.Put(t.Context(), s, key, []byte(content)))
	}
	prints := func(want string, args ...string) {
		t.Helper()
		out, _ := invoke(t, 0, "", append([]string{"logs"}, args...)...)
		assert.Equal(t, want, out, args)
	}
	prints(replica+early+raylet+replica+late, "s.a", "--cluster")
	prints(raylet+replica+late, "s.a", "--cluster", "--since", "10m")
	prints(replica+early, "s.a", "--cluster", "--until", "10:30")
	prints(raylet, "s.a", "--cluster", "--role", "raylet,gcs")
	prints("\n===== cluster =====\n"+replica+early+late+"\n===== job =====\nERROR: no newline\n", "s.a", "--level", "WARNING")
	prints("2× in serve/replica_app_Model_1.log:\n"+traceback, "s.a", "--tracebacks")
	prints("stuck\n", "s.a", "--stacks")

	prints("\n===== s.a: cluster =====\n"+raylet+"\n===== s.b: cluster =====\n"+raylet, "s", "--role", "raylet", "-f")
	prints(`{"run":"s.a","source":"job","text":"ERROR: no newline"}`+"\n", "s", "--step", "job", "--json")
	prints("===== s.a =====\n\n1× in serve/replica_app_Model_1.log:\n"+traceback, "s", "--tracebacks", "--since", "2026-01-01 10:30")
	prints("\n===== s.a: stacks =====\nstuck\n", "s", "--stacks")

	for said, args := range map[string][]string{"No stacks were saved.": {"--stacks"}, "No entry matches.": {"--level", "error"}} {
		_, errs := invoke(t, 0, "", append([]string{"logs", "s.b"}, args...)...)
		assert.Contains(t, errs, said)
	}
	for said, args := range map[string][]string{
		"did you mean replica?": {"s.a", "--role", "replicas"}, "there is no level loud": {"s.a", "--level", "loud"},
		"neither a time nor a duration": {"s.a", "--since", "5"}, "is after --until": {"s.a", "--since", "5m", "--until", "10m"},
		"the suite has no step jb": {"s", "--step", "jb"}, "one of its runs": {"s", "--attempt", "1"}, "stacks": {"s.a", "--stacks", "-f"},
	} {
		_, errs := invoke(t, 10, "", append([]string{"logs"}, args...)...)
		assert.Contains(t, errs, said)
	}
}

func TestATimeIsReadNearTheRun(t *testing.T) {
	start := time.Date(2026, 1, 1, 22, 0, 30, 0, time.FixedZone("", 3600))
	for value, want := range map[string]string{
		"10m": "02 03:50:30", "-10m": "02 03:50:30", "1 hour ago": "02 03:00:30", "+1h": "01 23:00:30",
		"03:12": "02 03:12:00", "22:00": "01 22:00:00", "21:00": "01 21:00:00", "05:00:01": "02 05:00:01",
		"2026-01-03": "03 00:00:00", "2026-01-02 01:02:03,500": "02 01:02:03", "2026-01-02T01:00:00Z": "02 02:00:00",
	} {
		at, err := logTime("--since", value, start, start.Add(6*time.Hour))
		require.NoError(t, err)
		assert.Equal(t, want, at.In(start.Location()).Format("02 15:04:05"), value)
	}
}
