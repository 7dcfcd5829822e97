package monitor

import (
	"context"
	"time"

	"github.com/longhaul-tests/longhaul/internal/monitor/leak"
	"github.com/longhaul-tests/longhaul/internal/ray"
)

const (
	// What an entry of the GCS's bounded tables may take. Measured on Ray 2.54, a task takes 3.7 kB.
	mbPerTask  = 0.008
	mbPerActor = 0.1
	// unknownTablesMB is what the tables are allowed where it is not known how full they are.
	unknownTablesMB = 1000

	tablesEvery = 30 * time.Second
	// tablesLagS is how old a reading may be, since the GCS logs its tables once a minute.
	tablesLagS = 90
)

func (m *Monitor) readTables(ctx context.Context, head *node) {
	tables, err := call(ctx, m, func(ctx context.Context) (ray.GCSTables, error) { return m.ray.GCSTables(ctx, head.ID) })
	if err == nil {
		m.Leaks.Tables.Add(m.seconds(m.now), float64(tables.Tasks)*mbPerTask+float64(tables.Actors)*mbPerActor)
	}
}

// tablesCaveat says how the GCS's bounded tables explain the growth of a process that holds them, or is empty.
func tablesCaveat(tables leak.Trace, points []leak.Point, trend leak.Trend) string {
	// A trace thins as it ages, so the last point of a long one may be older than the last reading.
	staleBefore := trend.Until - 2*tablesLagS - (trend.Until-trend.Since)/10
	if len(tables.Points) == 0 || tables.Points[len(tables.Points)-1].Time() < staleBefore {
		if trend.Growth < unknownTablesMB {
			return "the GCS's bounded tables may explain that"
		}
		return ""
	}
	before := tables.At(points[0].Time() - tablesLagS)
	if tables.At(trend.Until+tablesLagS)-before < leak.MemoryMB.Noted {
		return ""
	}
	var beyond []leak.Point
	for _, p := range points {
		if read := p.Time() + tablesLagS; read <= points[len(points)-1].Time() {
			beyond = append(beyond, leak.Point{p[0], float32(p.Value() - tables.At(read) + before)})
		}
	}
	if rest, _ := leak.Fit(beyond); !rest.Exceeds(leak.MemoryMB) {
		return "the GCS's bounded tables were still filling"
	}
	return ""
}
