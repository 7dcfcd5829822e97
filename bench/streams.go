package main

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"os"
	"slices"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/poll"
)

//go:embed streams_peer.py
var streamsPeer string

// streamURL starts a streamServer on the server's core.
func (b *bench) streamURL() string {
	port := freePort()
	b.spawn([]string{serverVariable + "=" + port}, slices.Concat(onServerCore, []string{must(os.Executable())})...)
	url := "http://127.0.0.1:" + port + "/"
	b.until("the server of streams answers", 20*time.Millisecond, func() bool { return streamLog(url) != nil })
	return url
}

func streamLog(url string) (log figures) {
	if resp, err := http.Get(url + "log"); err == nil {
		check(json.NewDecoder(resp.Body).Decode(&log))
		check(resp.Body.Close())
	}
	return log
}

func (b *bench) streamArguments(url string, flags ...string) []string {
	return slices.Concat(onGeneratorCore, []string{b.binary, "load", url, "--threads", "1", "--stream", "openai", "--json"}, flags)
}

func (b *bench) streams() []line {
	wrk, python, server := must(b.installer.Tool(b.ctx, "wrk")), must(b.installer.Ray(b.ctx, "", "")), b.streamURL()
	url := server + "?events=50&gap=20ms&first=20ms"
	side := func(send func() figures) func() figures {
		return func() figures {
			f := send()
			poll.Sleep(b.ctx, 100*time.Millisecond) // The server notices that wrk has left.
			events := streamLog(server)["events"]
			f["thousands_per_cpu_s"], f["miscounted"] = events/f["cpu_s"]/1000, math.Abs(events-f["tokens"])
			return f
		}
	}
	measured := b.alternate(
		side(func() figures { return metricsOf(b.run(nil, b.streamArguments(url, "-c", "600", "-d", "5s")...)) }),
		side(func() figures {
			return b.run(nil, slices.Concat(withManyFiles, onGeneratorCore, []string{wrk.Path, "-t1", "-c600", "-d5s", "--timeout", "9s", url})...).figures
		}),
		side(func() figures {
			return metricsOf(b.run(nil, slices.Concat(onGeneratorCore, []string{python.Path, "-c", streamsPeer, url, "600", "3"})...))
		}),
	)
	besidePython := perCPUSecond("the same", measured[0], measured[2])
	besidePython.peerName = "aiohttp and `json`"
	off := measured[0].most("miscounted")
	return []line{
		perCPUSecond("OpenAI events per CPU-second, 600 streams", measured[0], measured[1]).atLeast(0.7),
		besidePython.atLeast(5),
		{what: "`tokens`", peer: "the server's count", result: fmt.Sprintf("off by %.0f at most", off), goal: "equal", holds: off == 0},
	}
}

func (b *bench) streamTimes() (lines []line) {
	server := b.streamURL()
	var logs series
	ours := b.alternate(func() figures {
		f := metricsOf(b.run(nil, b.streamArguments(server+"?events=20&gap=20ms&first=50ms", "--rate", "200", "--arrivals", "poisson", "-d", "3s")...))
		logs = append(logs, streamLog(server))
		return f
	})[0]
	for _, name := range []string{"ttft_p50_ms", "ttft_p99_ms", "chunk_gap_p50_ms", "chunk_gap_p99_ms"} {
		off := math.Abs(ours.median(name) - logs.median(name))
		lines = append(lines, line{
			what: "`" + name + "`", ours: fmt.Sprintf("%.2f ms", ours.median(name)), peer: fmt.Sprintf("the server's log %.2f ms", logs.median(name)),
			result: fmt.Sprintf("off by %.2f ms", off), goal: "≤ 1 ms or 1%", holds: off <= max(1, logs.median(name)/100),
		})
	}
	return lines
}

// manyStreams has few events, so it needs no quiet machine.
func (b *bench) manyStreams() []line {
	p := b.spawn(nil, b.streamArguments(b.streamURL()+"?events=10&gap=4s&first=4s", "--request-timeout", "1m",
		"--stage", "duration=20s,connections=10000,ramp", "--stage", "duration=10m,connections=10000")...)
	const inAMinute = 12
	var memory []float64
	for len(memory) < 10*inAMinute && poll.Sleep(b.ctx, 5*time.Second) {
		memory = append(memory, memoryMBOf(p.Process.Pid, "RssAnon"))
	}
	peak := b.await(p).figures["peak_mb"]
	return []line{
		{what: "peak memory with 10,000 open streams", ours: fmt.Sprintf("%.0f MB", peak), goal: "< 200 MB", holds: peak < 200},
		flat("own memory in the last two of ten minutes", "the second and third", slices.Max(memory[inAMinute:3*inAMinute]), slices.Max(memory[8*inAMinute:])),
	}
}
