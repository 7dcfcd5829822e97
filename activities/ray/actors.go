package ray

import (
	"context"
	"fmt"
	"io/fs"
	"strconv"
	"time"

	"go.temporal.io/sdk/activity"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/cluster"
	"github.com/longhaul-tests/longhaul/internal/machine"
	"github.com/longhaul-tests/longhaul/internal/metrics/series"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/internal/ray"
	"github.com/longhaul-tests/longhaul/internal/ray/programs"
	"github.com/longhaul-tests/longhaul/internal/ray/rayjob"
	"github.com/longhaul-tests/longhaul/result"
	"github.com/longhaul-tests/longhaul/step"
)

func actorsJob(stepID string, count int) string {
	return stepID + ".actors-" + strconv.Itoa(count) + "x"
}

// runActors measures one count, and gives the figures of all so far. A second call
// finds the job.
func (a activities) runActors(ctx context.Context, in protocol.Call[protocol.ActorsRound]) (protocol.Waited, error) {
	run, c, err := a.open(in.Env)
	if err != nil {
		return protocol.Waited{}, err
	}
	probe, err := fs.ReadFile(programs.FS, "longhaul_probe.py")
	if err != nil {
		return protocol.Waited{}, err
	}
	round := in.Config
	job, err := rayjob.Open(run, in.StepID, actorsJob(in.StepID, round.Count))
	if err == nil {
		args := map[string]any{"count": round.Count, "cpus": round.CPUsPerActor, "progress_every_s": round.ProgressEvery.Std().Seconds(), "probe": string(probe)}
		err = job.Define(c.Dashboard(), "actors", args, nil)
	}
	if err == nil {
		err = job.Run(ctx)
	}
	if machine.Cancelled(ctx) {
		lacking := fmt.Sprintf("the %d actors were not all ready: %s", round.Count, disk.LastLine(job.Log()))
		return protocol.Waited{Lacking: lacking, Since: activity.GetInfo(ctx).StartedTime}, nil
	}
	if code, reason := verdict.Of(err); verdict.Has(err) {
		return protocol.Waited{}, verdict.Newf(code, "with %d actors: %s", round.Count, ray.Gist(reason))
	} else if err != nil {
		return protocol.Waited{}, err
	}
	out, err := actorFigures(run, in.StepID, round)
	out.EndedAt = job.EndedAt()
	return protocol.Waited{Output: out}, err
}

// actorFigures has the names that Ray's own release test gives them. The dashboard's
// latencies are pooled over the counts.
func actorFigures(run machine.Run, stepID string, round protocol.ActorsRound) (step.Output, error) {
	out := step.Output{Metrics: map[string]any{}}
	latency, answered, success := series.NewHistogram(), false, true
	for _, count := range round.Counts {
		if count > round.Count {
			break
		}
		var figures map[string]float64
		var probe struct {
			LatencyUS  map[int64]int64 `json:"latency_us"`
			Unanswered int             `json:"unanswered"`
			MemoryMB   *float64        `json:"memory_mb"`
		}
		job, err := rayjob.Open(run, stepID, actorsJob(stepID, count))
		if err != nil {
			return out, err
		}
		if found, err := disk.ReadJSON(job.Event("figures"), &figures); !found {
			return out, fmt.Errorf("the job of %d actors ended with no figures: %w", count, err)
		}
		if _, err := disk.ReadJSON(job.Event("probe"), &probe); err != nil {
			return out, err
		}
		name := "many_nodes_actor_tests_" + strconv.Itoa(count)
		out.Metrics[name] = figures
		out.PerfMetrics = append(out.PerfMetrics, result.PerfMetric{Name: name, Value: figures["throughput"], Type: result.Throughput})
		for us, n := range probe.LatencyUS {
			latency.RecordMany(time.Duration(us)*time.Microsecond, n)
			answered = true
		}
		success = success && probe.Unanswered == 0 && len(probe.LatencyUS) > 0
		if probe.MemoryMB != nil {
			out.Metrics["_dashboard_memory_usage_mb"] = *probe.MemoryMB
		}
	}
	out.Metrics["_dashboard_test_success"] = success
	for _, percent := range []float64{50, 95, 99} {
		if name := fmt.Sprintf("dashboard_p%g_latency_ms", percent); answered {
			out.Metrics[name] = latency.PercentileMS(percent)
			out.PerfMetrics = append(out.PerfMetrics, result.PerfMetric{Name: name, Value: latency.PercentileMS(percent), Type: result.Latency})
		}
	}
	return out, nil
}

// coolDown only reads.
func (a activities) coolDown(ctx context.Context, in protocol.Call[protocol.ActorsRound]) (protocol.None, error) {
	_, c, err := a.open(in.Env)
	if err != nil {
		return protocol.None{}, err
	}
	client, err := c.Dashboard().Client()
	if err == nil {
		cluster.AwaitActorsGone(ctx, client, rayjob.ID(in.Env, actorsJob(in.StepID, in.Config.Count)), in.Config.CoolDown.Std())
		err = ctx.Err()
	}
	return protocol.None{}, err
}
