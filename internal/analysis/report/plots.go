package report

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/text"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/store"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

// These keep a page small however long the run. A column takes about 300 bytes.
const (
	columnsOfPage = 2400
	columnsOfLoad = 720
	mostLoads     = 30
	closeUps      = 3
	closeUpS      = 120
)

// loadPlots is a load, or one segment of it: the whole, and its worst moments by the second.
type loadPlots struct {
	Whole     figure
	CloseUps  []figure
	LastError string
	// WithCluster says that Whole has the monitor's charts too.
	WithCluster bool
	window      window
}

// stretch is what one attempt measured of a load.
type stretch struct {
	run     *run
	step    result.Step
	attempt int
	// length is about that of its series.
	length time.Duration
	title  string
	// cutAt is where the figures of a segment end.
	cutAt time.Time
}

// addPlots reads the series of a run, of the runs that a suite shows, and of earlier attempts.
func addPlots(ctx context.Context, s store.Store, r *run) {
	if s == nil {
		return
	}
	r.addTrends(ctx, s)
	runs := []*run{r}
	for _, m := range r.Shown() {
		runs = append(runs, m.Run)
	}
	runs = append(runs, r.Earlier...)
	// The monitor's samples are read beside the loads', so that neither uses up the other's time.
	var reading sync.WaitGroup
	for _, one := range runs {
		if one.Cluster != nil {
			reading.Go(func() { one.monitored = one.readMonitored(ctx, s) })
		}
	}
	plotLoads(ctx, s, runs)
	reading.Wait()
	for _, one := range runs {
		if one.monitored != nil {
			one.monitored.noteMissing(one)
			one.plotCluster(map[bool]int{true: columnsOfCluster, false: columnsOfInnerCluster}[one == r])
		}
	}
}

// plotLoads shares the page among the runs, of which the first is the page's own.
func plotLoads(ctx context.Context, s store.Store, runs []*run) {
	r := runs[0]
	var all []stretch
	for _, one := range runs {
		for _, next := range one.stretches() {
			if !slices.ContainsFunc(all, next.same) {
				all = append(all, next)
			}
		}
	}
	if len(all) > mostLoads {
		r.Missing = append(r.Missing, fmt.Sprintf("Only the first %d of %d loads are plotted.", mostLoads, len(all)))
		all = all[:mostLoads]
	}
	// The most room goes to the longest load of the first run.
	ranked := slices.Clone(all)
	slices.SortStableFunc(ranked, func(a, b stretch) int {
		return cmp.Or(slices.Index(runs, a.run)-slices.Index(runs, b.run), cmp.Compare(b.length, a.length))
	})
	for _, one := range all {
		i, columns := slices.IndexFunc(ranked, one.same), columnsOfLoad
		if i > 0 {
			columns = min((columnsOfPage-columnsOfLoad)/(len(all)-1), columnsOfLoad)
		}
		one.plot(ctx, s, columns, max(closeUps-i, 0))
	}
}

func (a stretch) same(b stretch) bool {
	return a.run.ID == b.run.ID && a.step.ID == b.step.ID && a.attempt == b.attempt
}

func (r *run) stretches() (all []stretch) {
	for _, s := range r.Steps {
		if !s.Traits().Series || s.StartedAt.IsZero() {
			continue
		}
		for i, segment := range s.Segments {
			title := fmt.Sprintf("%s, segment %d of %d, from attempt %d", s.ID, i+1, len(s.Segments), segment.Attempt)
			all = append(all, stretch{r, s, segment.Attempt, r.skipOf(s.ID) + r.until(segment.EndedAt).Sub(segment.StartedAt), title, segment.EndedAt})
		}
		if !hasSegment(s, s.Attempt) {
			title := s.ID
			if s.Attempt < r.Attempt {
				title += fmt.Sprintf(", kept from attempt %d", s.Attempt)
			}
			all = append(all, stretch{r, s, s.Attempt, r.until(s.EndedAt).Sub(s.StartedAt), title, time.Time{}})
		}
	}
	return all
}

// until gives an end, which for what has none is the run's or else the present.
func (r *run) until(end time.Time) time.Time { return cmp.Or(end, r.EndedAt, time.Now()) }

// skipOf gives the start of a load that its figures leave out.
func (r *run) skipOf(stepID string) time.Duration { return r.loadOf(stepID).Skip.Std() }

func (r *run) loadOf(stepID string) (config step.Load) {
	for _, s := range protocol.Leaves(r.plan.Steps) {
		if s.ID == stepID {
			_ = json.Unmarshal(s.Config, &config) // Without it, the plot only lacks its shading.
		}
	}
	return config
}

func (a stretch) plot(ctx context.Context, s store.Store, columns, closeUps int) {
	r, chunks := a.run, store.AttemptOf(a.run.ID, a.attempt).Series(a.step.ID)
	// The hour allows for the cut end of a segment, and for a clock that is not the workflow's.
	whole := newTrace(a.length+time.Hour, 0, roundStep(a.length.Seconds(), columns))
	covered, err := readChunks(ctx, s, chunks, 1, math.MaxInt32, whole)
	const advice = `The command "longhaul report" plots`
	if errors.Is(err, context.DeadlineExceeded) {
		reached := elapsed(float64(len(whole.seconds)))
		r.Missing = append(r.Missing, fmt.Sprintf("Only the first %s of %s could be read in time. %s it all.", reached, a.title, advice))
	} else {
		r.miss("The series of "+a.title, err)
		if whole.hurried {
			r.Missing = append(r.Missing, fmt.Sprintf("Not all latencies of %s could be read in time. %s them all.", a.title, advice))
		}
	}
	if len(whole.seconds) == 0 {
		return
	}
	whole.coarsen(columns)
	attribute(r.Kills, whole)
	d := drawing{trace: whole, view: span{0, float64(len(whole.seconds))}, kills: r.Kills}
	d.unjudged = []span{{0, r.skipOf(a.step.ID).Seconds()}}
	if cut := a.cutAt.Sub(whole.start).Seconds(); a.attempt < a.step.Attempt && cut > 0 {
		d.unjudged = append(d.unjudged, span{cut, d.view.to})
	}
	if measured, ok := a.step.Metrics["duration_s"].(float64); ok && r.loadOf(a.step.ID).Until != "" && len(a.step.Segments) == 0 && !a.step.EndedAt.IsZero() {
		if end := d.unjudged[0].to + measured; float64(whole.reachedMS())/1000 > end+1 {
			d.unjudged = append(d.unjudged, span{end, d.view.to})
		}
	}
	d.floor = r.floorOf(a.step.ID + ".throughput")
	for _, missed := range r.MissedFaults {
		due := missed.Due.Sub(whole.start).Seconds()
		d.missed = append(d.missed, span{due, due})
	}
	slices.SortFunc(d.missed, func(a, b span) int { return cmp.Compare(a.from, b.from) })
	note := countsFrom(whole.start)
	if len(a.step.Segments) > 1 {
		note += " A retry lies between the segments, so they are not one continuous load."
	}
	plots := loadPlots{Whole: d.figure(a.title, note), LastError: text.Clip(whole.lastError, longestValue)}
	plots.window = window{origin: whole.start, view: d.view}

	for _, moment := range d.worstMoments(closeUps) {
		first := slices.IndexFunc(covered, moment.overlaps)
		last := first
		for i := range covered {
			if covered[i].overlaps(moment.span) {
				last = i
			}
		}
		// The counts are known by the second already. The latencies are read again.
		near := newTrace(whole.longest, int(moment.from), 1)
		if _, err := readChunks(ctx, s, chunks, first+1, last+1, near); err == nil {
			zoomed, closer := *whole, d
			zoomed.latency, zoomed.first, zoomed.width = near.latency, near.first, 1
			closer.trace, closer.view = &zoomed, moment.span
			plots.CloseUps = append(plots.CloseUps, closer.figure(moment.title, ""))
		}
	}
	r.Loads = append(r.Loads, plots)
}

type moment struct {
	span
	title string
}

// worstMoments gives the costliest kill, the longest outage and the second with the most
// failures, unless the whole plot shows single seconds or an earlier moment has them.
func (d drawing) worstMoments(most int) (moments []moment) {
	if d.trace.width == 1 || d.view.length() < 2*closeUpS {
		return nil
	}
	add := func(at float64, title string) {
		from := math.Floor(min(max(at-closeUpS/4, 0), d.view.to-closeUpS))
		if !slices.ContainsFunc(moments, func(m moment) bool { return m.from <= at && at < m.to }) {
			moments = append(moments, moment{span{from, from + closeUpS}, title})
		}
	}
	for _, k := range d.kills {
		if window := d.window(k); k.Costliest && window.overlaps(d.view) {
			add(max(window.from, 0), "the costliest "+k.Noun()+", #"+k.Name)
		}
	}
	if outages := d.trace.outages(); len(outages) > 0 {
		longest := slices.MaxFunc(outages, func(a, b outage) int { return cmp.Compare(a.longestS, b.longestS) })
		add(longest.from, "the longest outage, at "+elapsed(math.Floor(longest.from)))
	}
	worst := slices.MaxFunc(d.trace.seconds, func(a, b second) int { return cmp.Compare(a.failed, b.failed) })
	if at := float64(slices.Index(d.trace.seconds, worst)); worst.failed > 0 && !d.trace.probed {
		add(at, "the second with the most failures, at "+elapsed(at))
	}
	return moments[:min(len(moments), most)]
}
