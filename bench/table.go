package main

import (
	"fmt"
	"runtime"
	"slices"
	"strings"

	"github.com/shirou/gopsutil/v4/cpu"
	"github.com/shirou/gopsutil/v4/host"
)

// line is one of the table. With no goal it only informs.
type line struct {
	what, ours, peer, result, goal string
	holds                          bool
}

func (l line) String() string {
	holds := ""
	if l.goal != "" {
		holds = map[bool]string{true: "yes", false: "**no**"}[l.holds]
	}
	return strings.Join([]string{l.what, l.ours, l.peer, l.result, l.goal, holds}, " | ")
}

// figures are what one measurement gave, by name.
type figures map[string]float64

// series are the measurements of one side.
type series []figures

func (s series) all(name string) (values []float64) {
	for _, f := range s {
		values = append(values, f[name])
	}
	return values
}

func (s series) median(name string) float64 {
	sorted := slices.Sorted(slices.Values(s.all(name)))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func (s series) most(name string) float64 { return slices.Max(s.all(name)) }

// alternate measures the sides in turn, so that a drift of the machine meets them all.
func (b *bench) alternate(sides ...func() figures) []series {
	return takeTurns(b.runs, sides...)
}

func takeTurns(turns int, sides ...func() figures) []series {
	measured := make([]series, len(sides))
	for range turns {
		for i, side := range sides {
			measured[i] = append(measured[i], side())
		}
	}
	return measured
}

// comparison is a figure of ours beside a peer's.
type comparison struct {
	what, figure, format, peerName string
	ours, peer                     series
}

// line gives the ratio of the medians, and the range of the ratios of each turn.
func (c comparison) line() (line, float64) {
	var turns []float64
	for i := range c.ours {
		turns = append(turns, c.ours[i][c.figure]/c.peer[i][c.figure])
	}
	ours, peer := c.ours.median(c.figure), c.peer.median(c.figure)
	return line{
		what: c.what, ours: fmt.Sprintf(c.format, ours), peer: c.peerName + " " + fmt.Sprintf(c.format, peer),
		result: fmt.Sprintf("%.2f× (%.2f–%.2f)", ours/peer, slices.Min(turns), slices.Max(turns)),
	}, ours / peer
}

func (c comparison) atLeast(goal float64) line {
	l, ratio := c.line()
	l.goal, l.holds = fmt.Sprintf("≥ %g×", goal), ratio >= goal
	return l
}

func (c comparison) atMost(goal float64) line {
	l, ratio := c.line()
	l.goal, l.holds = fmt.Sprintf("≤ %g×", goal), ratio <= goal
	return l
}

func (c comparison) inform() line {
	l, _ := c.line()
	return l
}

func machine() string {
	model := runtime.GOARCH
	if processors, _ := cpu.Info(); len(processors) > 0 {
		model = processors[0].ModelName
	}
	kernel, _ := host.KernelVersion()
	return fmt.Sprintf("%d cores of %s, %s %s, %s", runtime.NumCPU(), model, runtime.GOOS, kernel, runtime.Version())
}

// stolenSeconds is how long this virtual machine's cores have waited for their host. It is 0 if unknown.
func stolenSeconds() float64 {
	if times, _ := cpu.Times(false); len(times) > 0 {
		return times[0].Steal
	}
	return 0
}
