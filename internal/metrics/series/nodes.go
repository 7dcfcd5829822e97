package series

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// Node is one that sends a load. Name is for messages.
type Node struct {
	ID   string `json:"id"`
	IP   string `json:"ip"`
	Name string `json:"name"`
}

// NodeAggregates folds the samples of a load from several nodes, each into an Aggregator of its own.
// Like that, it survives a trip through JSON.
type NodeAggregates struct {
	Members []NodeAggregate `json:"members,omitempty"`
	// Over says that no sample follows, and Aborted that the job was stopped before its load began.
	Over    bool `json:"over,omitempty"`
	Aborted bool `json:"aborted,omitempty"`
	// CutMS is that of each member's Aggregator.
	CutMS int64 `json:"cut_ms,omitempty"`
}

// NodeAggregate is a node's figures.
type NodeAggregate struct {
	Node
	Aggregator Aggregator `json:"tally"`
	// Line is that of its last sample, and BeganMS how long after the common start it began.
	Line    int   `json:"line"`
	BeganMS int64 `json:"began_ms"`
	// Killed says that the run itself took the sender. The time since then is unmeasured.
	Killed bool `json:"killed,omitempty"`
}

// Add folds in a sample, and says whether it was new.
func (f *NodeAggregates) Add(config step.Load, s Sample) bool {
	i := slices.IndexFunc(f.Members, func(m NodeAggregate) bool { return m.ID == s.Source })
	switch {
	case s.Kind == Nodes && f.Members == nil:
		for _, node := range s.Nodes {
			f.Members = append(f.Members, NodeAggregate{Node: node})
		}
	case s.Kind == Over:
		f.Over, f.Aborted = true, !s.Final
	case i < 0 || f.Members[i].Killed:
		return false
	case s.Kind == Lost:
		if member := &f.Members[i]; !member.Aggregator.Ended {
			member.Killed, member.Aggregator.Fatal = s.Fatal == "", cmp.Or(member.Aggregator.Fatal, s.Fatal)
		}
	case s.Line <= f.Members[i].Line:
		return false
	default:
		member := &f.Members[i]
		member.Line = s.Line
		if s.Kind == Begin {
			member.BeganMS = s.From
		}
		member.Aggregator.CutMS = f.CutMS
		member.Aggregator.Add(config, s)
	}
	f.keepTimeForTheKilled()
	return true
}

// keepTimeForTheKilled lets the window of a killed sender go on with the others'.
func (f *NodeAggregates) keepTimeForTheKilled() {
	var horizonMS int64
	for i := range f.Members {
		horizonMS = max(horizonMS, f.Members[i].Aggregator.HorizonMS)
	}
	for i := range f.Members {
		if member := &f.Members[i]; member.Killed {
			member.Aggregator.HorizonMS, member.Aggregator.Ended = horizonMS, f.Over
		}
	}
}

// Total adds up the requests. Its outage and saturation are the worst node's, and its measured time the least.
func (f *NodeAggregates) Total() Aggregator {
	total := Aggregator{Ended: f.Over}
	for i, member := range f.Members {
		t := member.Aggregator
		if total.Start.IsZero() {
			total.Start = t.Start
		}
		total.HorizonMS, total.LongestWaitMS = max(total.HorizonMS, t.HorizonMS), max(total.LongestWaitMS, t.LongestWaitMS)
		total.ReachedMS, total.OutageAtEndMS = max(total.ReachedMS, t.ReachedMS), max(total.OutageAtEndMS, t.OutageAtEndMS)
		total.addExamples(t.Examples, false)
		total.Window.addNode(t.Window, i == 0)
		for k, stage := range t.Stages {
			first := k == len(total.Stages)
			if first {
				total.Stages = append(total.Stages, Stats{})
			}
			total.Stages[k].addNode(stage, first)
		}
	}
	return total
}

// addNode takes another node's figures of the same time.
func (f *Stats) addNode(node Stats, first bool) {
	f.AddCounts(node.Counts)
	f.BeganMS, f.Drained = max(f.BeganMS, node.BeganMS), f.Drained+node.Drained
	f.ProbeRequests += node.ProbeRequests
	f.OutageMS, f.OutageTotalMS = max(f.OutageMS, node.OutageMS), max(f.OutageTotalMS, node.OutageTotalMS)
	if first || node.MeasuredMS < f.MeasuredMS {
		f.MeasuredMS = node.MeasuredMS
	}
	if node.Slices > 0 {
		f.addSlice(Sample{LatencyMS: node.SliceLatencyMS})
	}
	f.Latency = f.Latency.merged(node.Latency)
	f.addBeside(node.Saturation)
	f.addStreams(node)
}

// Verdict fails the load for any one node, so that a node which did not do its part
// never just lowers the total. What was seen of the service comes first.
func (f *NodeAggregates) Verdict(config step.Load) (code int, reason string) {
	allKilled := !slices.ContainsFunc(f.Members, func(m NodeAggregate) bool { return !m.Killed })
	for _, member := range f.Members {
		own, why := member.Aggregator.Verdict(config)
		switch {
		case member.Killed && own == result.ExitUnmeasured:
			why = "a kill took the sender: " + why
		case allKilled && own == 0:
			own, why = result.ExitUnmeasured, "a kill took the sender, and no other was left"
		case own != 0 || !f.Over || member.Aggregator.Ended:
		case f.Aborted && member.Line == 0:
			own, why = result.ExitUnmeasured, "it ended before anything was sent"
		default:
			own, why = result.ExitStepFailed, "it did not report to the end"
		}
		if own != 0 && code != result.ExitStepFailed {
			code, reason = own, fmt.Sprintf("on %s, %s", member.Name, why)
		}
	}
	return code, reason
}

// Results gives the figures of each node, and the time between the first one's start and the last one's.
func (f *NodeAggregates) Results(config step.Load) (nodes []result.Node, skewS float64) {
	var began []int64
	for _, member := range f.Members {
		own := &member.Aggregator
		nodes = append(nodes, result.Node{ID: member.ID, IP: member.IP, Metrics: own.Metrics(config), Errors: own.Window.Errors})
		began = append(began, member.BeganMS)
	}
	if len(began) == 0 {
		return nil, 0
	}
	return nodes, seconds(slices.Max(began) - slices.Min(began))
}
