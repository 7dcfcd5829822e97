package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/poll"
)

const planSeconds = 5

func (b *bench) rate() []line {
	n := b.nginx()
	top := metricsOf(b.run(nil, b.loadArguments(n.url+"logged", "-c", "64", "-d", "2s")...))
	rate := math.Round(top["rate"]/2/100) * 100
	open := func(url string, seconds int) []string {
		return b.loadArguments(url, "--rate", fmt.Sprint(rate), "-c", "1000", "-d", fmt.Sprint(seconds, "s"))
	}
	steady := func() figures {
		poll.Sleep(b.ctx, 400*time.Millisecond) // nginx flushes within half of that.
		check(os.Truncate(n.log(), 0))
		f := metricsOf(b.run(nil, open(n.url+"logged", planSeconds)...))
		f["off_percent"] = b.worstSecond(n, func(int) float64 { return rate }, f["requests"])
		return f
	}
	frozen := func() figures {
		p := b.spawn(nil, open(n.url, 3)...)
		for _, signal := range []os.Signal{syscall.SIGSTOP, syscall.SIGCONT} {
			poll.Sleep(b.ctx, time.Second)
			check(n.Process.Signal(signal))
		}
		return metricsOf(b.await(p))
	}
	measured := b.alternate(steady, frozen)
	off, p99 := measured[0].median("off_percent"), measured[1].median("latency_p99_ms")
	return []line{{
		what: "open loop at half the top rate: the worst second in nginx's log", peer: fmt.Sprintf("the plan %.0f/s", rate),
		result: fmt.Sprintf("off by %.2f%% (%.2f%% at most)", off, measured[0].most("off_percent")), goal: "≤ 0.5%", holds: off <= 0.5,
	}, {
		what: "p99 with nginx frozen for 1 s of 3", ours: fmt.Sprintf("%.0f ms", p99), peer: fmt.Sprintf("not frozen %.1f ms", measured[0].median("latency_p99_ms")),
		goal: "≥ 900 ms", holds: p99 >= 900,
	}}
}

func (b *bench) ramp() []line {
	const from, to = 2000, 22_000
	n := b.nginx()
	measured := b.alternate(func() figures {
		poll.Sleep(b.ctx, 400*time.Millisecond)
		check(os.Truncate(n.log(), 0))
		var printed struct{ Requests float64 }
		check(json.Unmarshal(b.run(nil, b.loadArguments(n.url+"logged", "-c", "1000",
			"--stage", fmt.Sprint("duration=1s,rate=", from), "--stage", fmt.Sprint("duration=", planSeconds-1, "s,ramp,rate=", to))...).stdout, &printed))
		plan := func(second int) float64 { return from + (to-from)*max(float64(second)-0.5, 0)/(planSeconds-1) }
		return figures{"off_percent": b.worstSecond(n, plan, printed.Requests)}
	})[0]
	off := measured.median("off_percent")
	return []line{{
		what: "a ramp from 2,000 to 22,000 a second: the worst second in nginx's log", peer: "the plan",
		result: fmt.Sprintf("off by %.2f%% (%.2f%% at most)", off, measured.most("off_percent")), goal: "≤ 1%", holds: off <= 1,
	}}
}

func (n *nginx) log() string { return filepath.Join(n.dir, "times.log") }

// worstSecond gives by how many percent the replies in a second, by nginx's log, were off the plan.
func (b *bench) worstSecond(n *nginx, plan func(second int) float64, requests float64) (worst float64) {
	var log []byte
	b.until("nginx has logged each request", 100*time.Millisecond, func() bool {
		log, _ = os.ReadFile(n.log())
		return float64(bytes.Count(log, []byte("\n"))) >= requests
	})
	var first int64
	var replies [planSeconds]float64
	for text := range strings.FieldsSeq(string(log)) {
		ms := must(strconv.ParseInt(strings.Replace(text, ".", "", 1), 10, 64))
		if first == 0 {
			first = ms
		}
		if second := (ms - first) / 1000; second < planSeconds {
			replies[second]++
		}
	}
	for second, count := range replies {
		worst = max(worst, math.Abs(count/plan(second)-1)*100)
	}
	return worst
}
