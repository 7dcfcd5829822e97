package main

import (
	"bufio"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

//go:embed stats_peer.py
var statsPeer string

const historyHeader = "Timestamp,User Count,Type,Name,Requests/s,Failures/s,50%,66%,75%,80%,90%,95%,98%,99%,99.9%,99.99%,100%," +
	"Total Request Count,Total Failure Count,Total Median Response Time,Total Average Response Time," +
	"Total Min Response Time,Total Max Response Time,Total Average Content Size\r\n"

// writeHistory writes a day of Locust's full history for 50 endpoints, at 10 requests a second each.
func writeHistory(path string) {
	const endpoints, day, start = 50, 24 * 60 * 60, 1_800_000_000
	f := must(os.Create(path))
	w := bufio.NewWriterSize(f, 1<<20)
	_, _ = w.WriteString(historyHeader) // The flush reports any error.
	for second := range day + 1 {
		figures := func(share int) string {
			return fmt.Sprintf(",%d.000000,0.000000,14,15,15,16,16,17,18,18,19,%d,49,%d,%d,14,%.15f,11.262343999987934,49.07186200000524,2.9337395277989335\r\n",
				10*share, 20+second%9, 10*share*second, share*(second/100), 14.5+1/float64(second+3))
		}
		each := figures(1)
		for endpoint := range endpoints {
			_, _ = fmt.Fprintf(w, "%d,100,GET,/api/items/%d%s", start+second, endpoint, each)
		}
		_, _ = fmt.Fprintf(w, "%d,100,,Aggregated%s", start+second, figures(endpoints))
	}
	check(errors.Join(w.Flush(), f.Sync(), f.Close()))
}

func (b *bench) stats() []line {
	history := filepath.Join(b.dir, "stats_history.csv")
	b.atEnd(func() { _ = os.Remove(history) })
	writeHistory(history)
	info := must(os.Stat(history))
	megabytes := float64(info.Size()) / 1e6
	side := func(argv ...string) func() figures {
		return func() figures {
			f := b.run(nil, argv...)
			f.figures["mb_per_s"] = megabytes / f.figures["seconds"]
			check(json.Unmarshal(f.stdout, &f.figures))
			return f.figures
		}
	}
	measured := b.alternate(side(b.binary, "stats", history, "--json"), side("python3", "-c", statsPeer, history))
	ours, peer := measured[0], measured[1]
	for _, name := range []string{"requests", "failures"} {
		if ours.median(name) != peer.median(name) {
			check(fmt.Errorf("longhaul read %.0f %s, and Python %.0f", ours.median(name), name, peer.median(name)))
		}
	}
	return []line{
		comparison{
			what: fmt.Sprintf("`stats` on 24 hours of 50 endpoints, %.0f MB", megabytes), figure: "mb_per_s", format: "%.0f MB/s", peerName: "Python's `csv`", ours: ours, peer: peer,
		}.atLeast(10),
		{what: "peak memory", ours: fmt.Sprintf("%.0f MB", ours.median("peak_mb")), goal: "< 50 MB", holds: ours.median("peak_mb") < 50},
		{what: "of that, its own memory", ours: fmt.Sprintf("%.0f MB", ours.median("own_mb"))},
	}
}
