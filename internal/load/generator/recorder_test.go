package generator

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/longhaul-tests/longhaul/internal/metrics/series"
	"github.com/longhaul-tests/longhaul/step"
)

const ms = time.Millisecond

// script drives a recorder as the ticker does.
type script struct {
	*recorder
	samples []series.Sample
}

func (s *script) runTo(at time.Duration) *script {
	for s.now < at {
		s.samples = append(s.samples, s.take(min(s.now+tick, at), false)...)
	}
	return s
}

func (s *script) send(at time.Duration) bool { return s.runTo(at).sending(at) }

func (s *script) reply(at time.Duration, cause string) {
	s.runTo(at).ended(at, at-ms, outcome{cause: cause})
}

func (s *script) metrics(at time.Duration) map[string]float64 {
	config, tally := step.Load{Tool: "builtin"}, series.Aggregator{}
	for _, sample := range append(s.runTo(at).samples, s.take(at, true)...) {
		tally.Add(config, sample)
	}
	tally.Add(config, series.Sample{Kind: series.End, To: s.windowEnd().Milliseconds()})
	return tally.Metrics(config)
}

func TestIdleTimeIsNoOutage(t *testing.T) {
	s := &script{recorder: newRecorder(0, 10_000*ms, false)}
	for _, at := range []time.Duration{0, 4000 * ms, 8000 * ms} {
		s.send(at)
		s.reply(at+50*ms, "")
	}
	assert.Equal(t, 0.05, s.metrics(10_000 * ms)["outage_s"])
}

func TestFailuresDoNotEndAnOutage(t *testing.T) {
	s := &script{recorder: newRecorder(0, 10_000*ms, false)}
	for at := 1500 * ms; at < 5000*ms; at += 500 * ms {
		s.send(at)
		s.reply(at+ms, causeConnection)
	}
	s.send(5000 * ms)
	s.reply(5200*ms, "")
	assert.Equal(t, 3.7, s.metrics(10_000 * ms)["outage_s"])
}

func TestRequestsInFlightAtTheEndCountButDoNotStretchTheWindow(t *testing.T) {
	s := &script{recorder: newRecorder(0, 2500*ms, false)}
	require.True(t, s.send(2400*ms))
	require.False(t, s.send(2500*ms))
	s.reply(12_400*ms, causeTimeout)

	m := s.metrics(12_400 * ms)
	assert.EqualValues(t, 1, m["failures"])
	assert.Equal(t, 2.5, m["duration_s"])
	assert.Equal(t, 0.1, m["outage_s"])
	assert.Zero(t, m["unmeasured_s"])
}

func TestAFrozenGeneratorLeavesAGapAndNoOutage(t *testing.T) {
	s := &script{recorder: newRecorder(0, 10_000*ms, false)}
	s.send(1200 * ms)
	s.send(1200 * ms)
	s.runTo(1300*ms).ended(6300*ms, 1200*ms, outcome{})
	s.ended(6300*ms, 1200*ms, outcome{cause: causeTimeout})
	s.send(6300 * ms)
	s.reply(6301*ms, "")

	m := s.metrics(10_000 * ms)
	assert.EqualValues(t, 2, m["requests"])
	assert.Zero(t, m["failures"])
	assert.Equal(t, 1.0, m["latency_max_ms"])
	assert.Equal(t, 5.0, m["unmeasured_s"])
	assert.Equal(t, 0.1, m["outage_s"])
}

func TestAFinishBeforeThisGeneratorEndsTheWindowBackThen(t *testing.T) {
	late := &script{recorder: newRecorder(60_000*ms, never, false)}
	late.closeWindow(60_001*ms, 20_000*ms)
	assert.Equal(t, 20.0, late.metrics(60_002 * ms)["duration_s"])

	running := &script{recorder: newRecorder(0, never, false)}
	running.runTo(20_000*ms).closeWindow(20_050*ms, 20_000*ms)
	running.closeWindow(20_150*ms, 20_000*ms)
	m := running.metrics(20_200 * ms)
	assert.Equal(t, 20.05, m["duration_s"])
	assert.Zero(t, m["unmeasured_s"])
}

func TestOutagesOfMoreThanASecondAddUp(t *testing.T) {
	s := &script{recorder: newRecorder(0, 10_000*ms, false)}
	for _, wait := range [][2]time.Duration{{0, 2500}, {2500, 3400}, {4000, 7200}} {
		s.send(wait[0] * ms)
		s.reply(wait[1]*ms, "")
	}
	m := s.metrics(10_000 * ms)
	assert.Equal(t, 3.2, m["outage_s"])
	assert.Equal(t, 5.7, m["outage_total_s"])
}

func TestTheClockCountsASuspendedMachinesSleep(t *testing.T) {
	c := &clock{origin: time.Now()}
	c.catchUp(time.Now().Round(0).Add(-time.Hour))
	assert.Zero(t, c.slept.Load())
	c.catchUp(time.Now().Round(0).Add(time.Hour))
	assert.Equal(t, time.Hour, c.now().Round(10*time.Minute))
	assert.Zero(t, time.Until(c.at(c.now())).Round(10*time.Minute), "the deadlines of requests stay near")
}

func TestConnectionsStayWithinTheLimitOnOpenFiles(t *testing.T) {
	pool, err := poolSize(step.Load{Rate: 5}, 1024)
	require.NoError(t, err)
	assert.Equal(t, 1024-spareFiles, pool)
	_, err = poolSize(step.Load{Connections: 360}, 256)
	assert.ErrorContains(t, err, "ulimit -n")
}

func TestAProbeTellsASlowServiceFromAFrozenOne(t *testing.T) {
	total := func(latency time.Duration) float64 {
		s := &script{recorder: newRecorder(0, 20_000*ms, true)}
		s.runTo(5000 * ms)
		// Twenty replies at once, every two seconds.
		for at := 5000 * ms; at < 19_000*ms; at += 2000 * ms {
			for range 20 {
				s.send(at)
			}
			for s.runTo(at + 2000*ms); s.inFlight > 0; {
				s.ended(s.now, s.now-latency, outcome{})
			}
		}
		return s.metrics(20_000 * ms)["outage_total_s"]
	}
	assert.Equal(t, 14.0, total(10*ms))
	assert.Equal(t, 2.0, total(4000*ms), "only the first wait, before the probe knows better")
}

func TestSaturationIsCountedWithinTheWindow(t *testing.T) {
	s := &script{recorder: newRecorder(0, 2000*ms, false)}
	s.send(0)
	s.reply(ms, "")
	var worked time.Duration
	g := newGauge(2, func() time.Duration { return worked })
	for i, share := range []float64{0, 0.9, 0.99, 0.85, 0.5, 1, 1, 1} {
		at := time.Duration(i) * 350 * ms
		worked += time.Duration(share * 2 * 350 * float64(ms))
		g.read(at, s.runTo(at).recorder)
	}
	assert.Equal(t, 1400*ms, s.saturatedSince())
	assert.Equal(t, 1.3, s.metrics(2500 * ms)["generator_saturated_s"])
}

func TestRequestsThatTheGeneratorGaveUpAreNoFailures(t *testing.T) {
	s := &script{recorder: newRecorder(0, 10_000*ms, false)}
	s.send(0)
	s.reply(ms, "")
	s.send(ms)
	s.reply(1001*ms, causeUnsent)
	s.runTo(3000*ms).skipped(3000*ms, 1900*ms, 10)
	s.skipped(8000*ms, 3000*ms, 50) // After a freeze, which is a gap.

	m := s.metrics(10_000 * ms)
	assert.EqualValues(t, 11, m["generator_unsent"])
	assert.EqualValues(t, 1, m["requests"])
	assert.Zero(t, m["failures"])
}

func TestLagIsPartOfTheLatencyUnlessItIsATimersJitter(t *testing.T) {
	for lag, want := range map[time.Duration][2]float64{ms / 2: {1.5, 0}, 3 * ms / 2: {2, 1.5}} {
		s := &script{recorder: newRecorder(0, 1000*ms, false)}
		s.send(0)
		s.ended(2*ms, 0, outcome{lag: lag})
		m := s.metrics(1000 * ms)
		assert.Equal(t, want, [2]float64{m["latency_max_ms"], m["generator_lag_p99_ms"]})
	}
}
