package monitor

import "math"

// summary is a series in constant space. Its sums are Welford's, for the mean and the least-squares slope.
type summary struct {
	Count      float64 `json:"count"`
	First      float64 `json:"first"`
	Last       float64 `json:"last"`
	Min        float64 `json:"min"`
	Max        float64 `json:"max"`
	Mean       float64 `json:"mean"`
	MeanTime   float64 `json:"mean_time"`
	Covariance float64 `json:"covariance"`
	Variance   float64 `json:"variance"`
	// Change is the latest that was not zero, and Turns counts how often its sign has changed.
	Change float64 `json:"change,omitempty"`
	Turns  float64 `json:"turns,omitempty"`
}

func (s *summary) add(seconds, value float64) {
	if s.Count++; s.Count == 1 {
		s.First, s.Min, s.Max = value, value, value
	} else if change := value - s.Last; change != 0 {
		if change*s.Change < 0 {
			s.Turns++
		}
		s.Change = change
	}
	s.Last, s.Min, s.Max = value, min(s.Min, value), max(s.Max, value)
	ahead := seconds - s.MeanTime
	s.MeanTime += ahead / s.Count
	s.Mean += (value - s.Mean) / s.Count
	s.Covariance += ahead * (value - s.Mean)
	s.Variance += ahead * (seconds - s.MeanTime)
}

// metrics has no slope for a single sample.
func (s *summary) metrics() map[string]any {
	metrics := map[string]any{"first": s.First, "last": s.Last, "min": s.Min, "max": s.Max, "mean": s.Mean, "turns": s.Turns}
	if s.Variance > 0 {
		metrics["slope_per_h"] = 3600 * s.Covariance / s.Variance
	}
	return metrics
}

func round(value float64) float64 { return math.Round(10*value) / 10 }
