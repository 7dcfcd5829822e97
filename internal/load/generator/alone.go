package generator

import (
	"context"
	"sync"
	"time"

	"github.com/longhaul-tests/longhaul/internal/metrics/series"
	"github.com/longhaul-tests/longhaul/internal/protocol"
	"github.com/longhaul-tests/longhaul/step"
)

// Send runs the built-in generator in this process and hands over its samples. The
// end of ctx closes the window early. With portable it does without the fast path.
// The process should end soon after: requests that were given up may still be open.
func Send(ctx context.Context, config step.Load, portable bool, emit func(series.Sample)) error {
	interrupted := sync.OnceValue(func() finishRequest { return finishRequest{At: time.Now(), Grace: protocol.AbortGrace(config)} })
	l := &load{
		portable: portable,
		emit:     func(s series.Sample) error { emit(s); return nil },
		finishAsked: func() (finishRequest, bool) {
			if ctx.Err() == nil {
				return finishRequest{}, false
			}
			return interrupted(), true
		},
	}
	return l.begin(Job{Config: config}, func(now time.Time) (time.Time, error) { return now, nil })
}
