// Command bench measures longhaul beside its peers, and prints a table of ratios.
// It needs Linux, two idle cores, nginx, wrk, taskset and python3, and sends
// load only to loopback. docs/design/benchmark.md describes each row.
//
//	go run ./bench [-runs 5] [ROW]...
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"
)

// row is one measurement, which gives one or more lines of the table.
type row struct {
	name, about string
	measure     func(*bench) []line
	// onRequest leaves it out unless it is named.
	onRequest bool
}

var rows = []row{
	{name: "cpu", about: "requests per CPU-second with 64 connections", measure: (*bench).cpu},
	{name: "connections", about: "the same, and memory, with 10,000", measure: (*bench).connections},
	{name: "rate", about: "an open loop at half the top rate", measure: (*bench).rate},
	{name: "latency", about: "latency beside the server's own log", measure: (*bench).latency},
	{name: "ramp", about: "a ramp beside its plan", measure: (*bench).ramp},
	{name: "streams", about: "OpenAI events per CPU-second with 600 streams", measure: (*bench).streams},
	{name: "ttft", about: "the times of streams beside the server's own log", measure: (*bench).streamTimes},
	{name: "open", about: "memory over ten minutes with 10,000 streams (only if named)", measure: (*bench).manyStreams, onRequest: true},
	{name: "step", about: "the cost of a step", measure: (*bench).step},
	{name: "start", about: "an embedded run from nothing", measure: (*bench).start},
	{name: "restart", about: "watching again after a killed worker", measure: (*bench).restart},
	{name: "watch", about: "a worker that watches a soak", measure: (*bench).watch},
	{name: "runs", about: "200 runs at once", measure: (*bench).manyRuns},
	{name: "stats", about: "stats on a day's Locust history", measure: (*bench).stats},
	{name: "monitor", about: "what the monitor costs on five nodes of real Ray", measure: (*bench).monitor},
	{name: "fleet", about: "the monitor on a fake dashboard of 1,000 nodes (only if named)", measure: (*bench).fleet, onRequest: true},
	{name: "soak", about: "the worker of a soak over an hour (only if named)", measure: (*bench).longWatch, onRequest: true},
	{name: "hour", about: "memory over an hour with 10,000 connections (only if named)", measure: (*bench).hour, onRequest: true},
}

func main() {
	if port := os.Getenv(serverVariable); port != "" {
		serveStreams(port)
	}
	runs := flag.Int("runs", 5, "how often each side is measured")
	binary := flag.String("binary", "", "the longhaul to measure (default: built from this checkout, as the README says)")
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, "usage: go run ./bench [flags] [ROW]...")
		flag.PrintDefaults()
		for _, r := range rows {
			fmt.Fprintf(os.Stderr, "  %-12s %s\n", r.name, r.about)
		}
	}
	flag.Parse()
	chosen := slices.DeleteFunc(slices.Clone(rows), func(r row) bool {
		return !slices.Contains(flag.Args(), r.name) && (flag.NArg() > 0 || r.onRequest)
	})
	if len(chosen) < flag.NArg() || *runs < 1 {
		flag.Usage()
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := measure(ctx, chosen, *runs, *binary)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// measure fails only for a row that could not be measured. A goal that is missed shows in the table.
func measure(ctx context.Context, chosen []row, runs int, binary string) error {
	b := &bench{ctx: ctx, runs: runs, binary: binary}
	defer func() { _ = os.RemoveAll(b.dir) }()
	if err := b.attempt(b.setUp); err != nil {
		return err
	}
	fmt.Printf("%s; medians of %d.\n\n| row | what | longhaul | peer | result | goal | holds |\n|---|---|---|---|---|---|---|\n", machine(), runs)
	var errs []error
	for _, r := range chosen {
		began, stolen := time.Now(), stolenSeconds()
		var lines []line
		err := b.attempt(func() { lines = r.measure(b) })
		if ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", r.name, err))
		}
		for _, l := range lines {
			fmt.Printf("| `%s` | %s |\n", r.name, l)
		}
		fmt.Fprintf(os.Stderr, "%s took %s, with %.1f CPU-seconds stolen\n", r.name, time.Since(began).Round(time.Second), stolenSeconds()-stolen)
	}
	return errors.Join(errs...)
}
