package series

import "github.com/longhaul-tests/longhaul/step"

// addToStage gives the replies that drain after the window to the last.
func (t *Aggregator) addToStage(config step.Load, s Sample) {
	var startMS int64
	for i, stage := range config.Stages {
		endMS := startMS + stage.Duration.Std().Milliseconds()
		if i == len(t.Stages) {
			t.Stages = append(t.Stages, Stats{})
		}
		if s.From < endMS || i == len(config.Stages)-1 {
			t.Stages[i].add(s, startMS)
			return
		}
		startMS = endMS
	}
}

// AllMetrics is Metrics as a step has them: with those of each stage, over the time that was measured in it.
func (t *Aggregator) AllMetrics(config step.Load) map[string]any {
	all, stages := anyValues(t.Metrics(config)), map[string]any{}
	for i, stats := range t.Stages {
		if stats.MeasuredMS == 0 {
			continue
		}
		metrics := stats.metrics(stats.MeasuredMS)
		stats.addSaturationMetrics(metrics)
		stages[config.Stages[i].Name], all["stages"] = anyValues(metrics), stages
	}
	return all
}

func anyValues(metrics map[string]float64) map[string]any {
	values := map[string]any{}
	for name, value := range metrics {
		values[name] = value
	}
	return values
}
