package main

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/poll"
)

// loadArguments are those of a `longhaul load` on one thread that checks each body.
func (b *bench) loadArguments(url string, flags ...string) []string {
	return slices.Concat(onGeneratorCore, []string{b.binary, "load", url, "--threads", "1", "--body", "ok", "--json"}, flags)
}

// metricsOf adds the metrics that a `longhaul load` printed to its figures.
func metricsOf(f finished) figures {
	check(json.Unmarshal(f.stdout, &f.figures))
	if f.figures["failures"] > 0 {
		check(fmt.Errorf("%.0f requests failed", f.figures["failures"]))
	}
	return f.figures
}

// counted gives a side that is judged by nginx's count of its requests.
func (b *bench) counted(n *nginx, send func() figures) func() figures {
	return func() figures {
		before := b.served(n)
		f := send()
		after := b.served(n)
		f["served"], f["miscounted"] = after-before, math.Abs(after-before-f["requests"])
		f["thousands_per_cpu_s"] = f["served"] / f["cpu_s"] / 1000
		return f
	}
}

// closedLoops measures wrk, and longhaul once with each set of further flags.
func (b *bench) closedLoops(turns int, connections, duration string, variants ...[]string) []series {
	wrk := must(b.installer.Tool(b.ctx, "wrk"))
	n := b.nginx()
	sides := []func() figures{b.counted(n, func() figures {
		argv := []string{wrk.Path, "-t1", "-c", connections, "-d", duration, "--latency", n.url}
		return b.run(nil, slices.Concat(withManyFiles, onGeneratorCore, argv)...).figures
	})}
	for _, flags := range variants {
		sides = append(sides, b.counted(n, func() figures {
			return metricsOf(b.run(nil, b.loadArguments(n.url, append([]string{"-c", connections, "-d", duration}, flags...)...)...))
		}))
	}
	return takeTurns(turns, sides...)
}

func perCPUSecond(what string, ours, wrk series) comparison {
	return comparison{what: what, figure: "thousands_per_cpu_s", format: "%.1fk", peerName: "wrk", ours: ours, peer: wrk}
}

func sameCount(what string, s series) line {
	return line{
		what: what, ours: fmt.Sprintf("%.0f", s.median("requests")), peer: fmt.Sprintf("nginx %.0f", s.median("served")),
		result: fmt.Sprintf("off by %.0f at most", s.most("miscounted")), goal: "equal", holds: s.most("miscounted") == 0,
	}
}

func (b *bench) cpu() []line {
	// The two differ by less than one turn from the next, so this row takes more.
	measured := b.closedLoops(3*b.runs, "64", "3s", nil, []string{"--portable", "-d", "2s"})
	wrk, fast, portable := measured[0], measured[1], measured[2]
	return []line{
		perCPUSecond("requests per CPU-second, 64 connections", fast, wrk).atLeast(1),
		perCPUSecond("the same on the portable path", portable, wrk).inform(),
		sameCount("`requests` at top speed", fast),
		sameCount("the same on the portable path", portable),
	}
}

func (b *bench) connections() []line {
	measured := b.closedLoops(b.runs, "10000", "4s", nil)
	wrk, fast := measured[0], measured[1]
	return []line{
		perCPUSecond("requests per CPU-second, 10,000 connections", fast, wrk).atLeast(0.9),
		comparison{what: "peak memory", figure: "peak_mb", format: "%.0f MB", peerName: "wrk", ours: fast, peer: wrk}.atMost(3),
		sameCount("`requests` at top speed", fast),
	}
}

// hour runs at a low fixed rate, so it needs no quiet machine.
func (b *bench) hour() []line {
	n := b.nginx()
	var memory []float64
	f := b.counted(n, func() figures {
		p := b.spawn(nil, b.loadArguments(n.url, "--users", "10000", "--rate-per-user", "0.1", "-d", "1h")...)
		for len(memory) < 59*6 && poll.Sleep(b.ctx, 10*time.Second) {
			memory = append(memory, memoryMBOf(p.Process.Pid, "RssAnon"))
		}
		return metricsOf(b.await(p))
	})()
	const tenMinutes = 60
	early, late := slices.Max(memory[:tenMinutes]), slices.Max(memory[len(memory)-tenMinutes:])
	return []line{
		flat("own memory in the last ten minutes", "the first ten", early, late),
		sameCount("`requests`", series{f}),
	}
}

// flat allows for the garbage collector's ups and downs.
func flat(what, before string, early, late float64) line {
	return line{
		what: what, ours: fmt.Sprintf("%.1f MB", late), peer: fmt.Sprintf("%s %.1f MB", before, early),
		result: fmt.Sprintf("%.2f×", late/early), goal: "flat (≤ 1.1×)", holds: late <= 1.1*early,
	}
}
