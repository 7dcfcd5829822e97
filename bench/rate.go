package main

import (
	"bytes"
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

func (b *bench) rate() ([]line, error) {
	n, err := b.nginx()
	if err != nil {
		return nil, err
	}
	top, err := metricsOf(b.run(nil, b.loadArguments(n.url+"logged", "-c", "64", "-d", "2s")...))
	if err != nil {
		return nil, err
	}
	rate := math.Round(top["rate"]/2/100) * 100
	open := func(url string, seconds int) []string {
		return b.loadArguments(url, "--rate", fmt.Sprint(rate), "-c", "1000", "-d", fmt.Sprint(seconds, "s"))
	}
	steady := func() (figures, error) {
		if err := b.emptyLog(n); err != nil {
			return nil, err
		}
		f, err := metricsOf(b.run(nil, open(n.url+"logged", planSeconds)...))
		if err == nil {
			f["off_percent"], err = b.worstSecond(n, rate, f["requests"])
		}
		return f, err
	}
	frozen := func() (figures, error) {
		p, err := b.spawn(nil, open(n.url, 3)...)
		if err != nil {
			return nil, err
		}
		for _, signal := range []os.Signal{syscall.SIGSTOP, syscall.SIGCONT} {
			poll.Sleep(b.ctx, time.Second)
			if err := n.Process.Signal(signal); err != nil {
				return nil, err
			}
		}
		return metricsOf(b.await(p))
	}
	measured, err := b.alternate(steady, frozen)
	if err != nil {
		return nil, err
	}
	off, p99 := measured[0].median("off_percent"), measured[1].median("latency_p99_ms")
	return []line{{
		what: "open loop at half the top rate: the worst second in nginx's log", peer: fmt.Sprintf("the plan %.0f/s", rate),
		result: fmt.Sprintf("off by %.2f%% (%.2f%% at most)", off, measured[0].most("off_percent")), goal: "≤ 0.5%", holds: off <= 0.5,
	}, {
		what: "p99 with nginx frozen for 1 s of 3", ours: fmt.Sprintf("%.0f ms", p99), peer: fmt.Sprintf("not frozen %.1f ms", measured[0].median("latency_p99_ms")),
		goal: "≥ 900 ms", holds: p99 >= 900,
	}}, nil
}

func (n *nginx) log() string { return filepath.Join(n.dir, "times.log") }

func (b *bench) emptyLog(n *nginx) error {
	poll.Sleep(b.ctx, 400*time.Millisecond) // nginx flushes within half of that.
	return os.Truncate(n.log(), 0)
}

// worstSecond gives by how many percent the replies in a second, by nginx's log, were off the plan.
func (b *bench) worstSecond(n *nginx, rate, requests float64) (worst float64, err error) {
	var log []byte
	if err := b.until("nginx has logged each request", 100*time.Millisecond, func() bool {
		log, _ = os.ReadFile(n.log())
		return float64(bytes.Count(log, []byte("\n"))) >= requests
	}); err != nil {
		return 0, err
	}
	var first int64
	var replies [planSeconds]float64
	for text := range strings.FieldsSeq(string(log)) {
		ms, err := strconv.ParseInt(strings.Replace(text, ".", "", 1), 10, 64)
		if err != nil {
			return 0, err
		}
		if first == 0 {
			first = ms
		}
		if second := (ms - first) / 1000; second < planSeconds {
			replies[second]++
		}
	}
	for _, count := range replies {
		worst = max(worst, math.Abs(count/rate-1)*100)
	}
	return worst, nil
}
