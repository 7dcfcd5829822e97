package nodeload

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/cluster/kuberay"
	"github.com/longhaul-tests/longhaul/internal/fault"
	"github.com/longhaul-tests/longhaul/internal/load/driver"
	"github.com/longhaul-tests/longhaul/internal/metrics/series"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/step"
)

// The node b sends for the first 10 s of a minute.
func TestOnlyASenderThatTheRunKilledIsUnmeasuredTime(t *testing.T) {
	for name, c := range map[string]struct {
		victim        protocol.Victim
		killedAfter   time.Duration
		maxUnmeasured time.Duration
		code          int
		reason        string
	}{
		"killed":              {protocol.Victim{IP: "10.0.0.2"}, time.Second, 0, 17, "on b, a kill took the sender: no load generator ran for 50.0s"},
		"killed, and allowed": {protocol.Victim{IP: "10.0.0.2"}, time.Second, time.Hour, 0, ""},
		"killed just before":  {protocol.Victim{IP: "10.0.0.2"}, -time.Second, 0, 17, "a kill took the sender"},
		"killed long before":  {protocol.Victim{IP: "10.0.0.2"}, -time.Hour, 0, 40, "on b, the sender was lost: its node died"},
		"another was killed":  {protocol.Victim{IP: "10.0.0.3"}, time.Second, time.Hour, 40, "its node died"},
		"the head was killed": {protocol.Victim{Part: kuberay.Head}, time.Second, time.Hour, 17, "no other was left"},
	} {
		t.Run(name, func(t *testing.T) {
			sending := &Sending{PlacedAt: time.Now(), Nodes: []series.Node{{ID: "a", Name: "a", IP: "10.0.0.1"}, {ID: "b", Name: "b", IP: "10.0.0.2"}}}
			out, err := driver.Open(driver.At(t.TempDir()))
			require.NoError(t, err)
			defer out.Close()
			l, kill := &losses{out, kuberay.Folder(t.TempDir()), sending, map[string]bool{}}, fault.Folder(t.TempDir())
			write := func(s series.Sample) { require.NoError(t, out.Write(s)) }
			send := func(node string, from, to int64) {
				write(series.Sample{Kind: series.Second, Source: node, Line: int(to), From: from, To: to, Counts: series.Counts{Requests: 100}})
			}
			write(series.Sample{Kind: series.Nodes, Nodes: sending.Nodes})
			send("a", 0, 10_000)
			send("b", 0, 10_000)
			require.NoError(t, l.kills.NoteVictim(c.victim, kill))
			require.NoError(t, disk.WriteJSON(kill.Sent(), sending.PlacedAt.Add(c.killedAfter)))
			headKilled, err := l.loseJob()
			if require.NoError(t, err); !headKilled {
				require.NoError(t, l.lose("b", "its node died"))
				send("a", 10_000, 60_000)
				write(series.Sample{Kind: series.End, Source: "a", Line: 60_001, From: 60_000, To: 60_000})
			}
			write(series.Sample{Kind: series.Over, Final: true})

			config := step.Load{Tool: "builtin", Duration: step.Duration(time.Minute), MaxUnmeasured: step.Duration(c.maxUnmeasured)}
			var fleet series.NodeAggregates
			for line := range strings.Lines(strings.TrimSpace(disk.Tail(out.Folder.Samples(), 1<<20))) {
				var s series.Sample
				require.NoError(t, json.Unmarshal([]byte(line), &s))
				fleet.Add(config, s)
			}
			code, reason := fleet.Verdict(config)
			assert.Equal(t, c.code, code, reason)
			assert.Contains(t, reason, c.reason)
			if total := fleet.Total(); code == 0 {
				assert.InDelta(t, 50, total.Metrics(config)["unmeasured_s"], 0)
			}
		})
	}
}
