package gate

import (
	"math"
	"strings"

	"github.com/longhaul-tests/longhaul/internal/base/text"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/internal/protocol/verdict"
	"github.com/longhaul-tests/longhaul/result"
)

// JudgeTrial says whether a trial of `capacity` holds, and whether chance could have turned that.
func JudgeTrial(in protocol.CapacityTrial) (result.Trial, error) {
	const longestReason = 400
	trial, outline := in.Trial, in.Config.OutlineAt(in.Trial.Rate)
	var all protocol.JudgeInput
	for i, id := range []string{"better", "trial", "worse"} {
		condition, reads := in.Config.Condition(id, outline.Metrics)
		all.Gates = append(all.Gates, condition)
		all.Steps = append(all.Steps, result.Step{ID: id, Kind: "load", Metrics: shifted(trial.Metrics, float64(i-1))})
		if id == "trial" {
			all.Guards = protocol.GuardsOf(id, outline.DefaultGates, reads...)
		}
	}
	gates, err := Judge(all)
	if err != nil {
		return trial, err
	}
	trial.Noisy = gates[0].Passed != gates[2].Passed
	code, reason := verdict.Of(verdict.OfGates(append(gates[1:2:2], gates[3:]...)))
	trial.Holds, trial.Inconclusive, trial.Reason = code == 0, code == result.ExitUnmeasured, text.Clip(reason, longestReason)
	return trial, nil
}

// shifted gives a trial's metrics as another at the same rate might have them by chance: worse for +1, and better for -1.
func shifted(metrics map[string]float64, by float64) map[string]any {
	const latencyNoise, rateNoise = 0.15, 0.01
	failures := min(max(metrics["failures"]+by*math.Sqrt(metrics["failures"]), 0), metrics["requests"])
	moved := map[string]any{}
	for name, value := range metrics {
		switch {
		case name == "failures":
			value = failures
		case name == "availability":
			value = 1 - failures/metrics["requests"]
		case strings.HasSuffix(name, "_ms"):
			value *= 1 + by*latencyNoise
		case name == "throughput" || name == "goodput" || name == "tokens_per_s":
			value *= 1 - by*rateNoise
		}
		moved[name] = value
	}
	return moved
}
