package generator

import (
	"context"
	"sync"
	"time"

	"github.com/longhaul-tests/longhaul/internal/base/poll"
)

// closedLoop keeps one request in flight per connection or user. It and openLoop
// are the portable path, with a goroutine for each request in flight.
func (l *load) closedLoop(ctx context.Context, t *target) {
	turns := turnsOf(l.config)
	var wg sync.WaitGroup
	for i := range turns.senders {
		wg.Go(func() {
			c := t.newClient()
			defer c.close()
			for turn := turns.first(i, l.clock.now()); l.sleepUntil(ctx, turn); {
				now := l.clock.now()
				if !l.rec.sending(now) {
					return
				}
				o := l.send(c, l.clock.at(now))
				ended := l.clock.now()
				l.rec.ended(ended, now, o)
				turn = turns.after(i, turn, ended, o.cause)
			}
		})
	}
	wg.Wait()
	<-ctx.Done()
}

// openLoop sends by its plan, whatever the service does. Latency counts from
// when a request was due, so waiting for a connection shows.
func (l *load) openLoop(ctx context.Context, t *target, rate float64) {
	clients := newPool(t, l.pool)
	// starting keeps the loop from running ahead of its goroutines, so that it notices when they lag.
	starting := make(chan struct{}, 64)
	var wg sync.WaitGroup
	for next := arrivalsOf(l.config, rate, l.rec.began); next.due < l.rec.windowEnd(); {
		due := next.due
		// A request that was due within the window is sent even if the window has just closed.
		if !l.sleepUntil(ctx, due) && l.clock.now() < due {
			break
		}
		if now := l.clock.now(); now-due > FrozenAfter {
			l.rec.skipped(now, due, next.skipTo(min(now, l.rec.windowEnd())))
			continue
		}
		if next.advance(); !l.rec.sending(due) {
			break
		}
		starting <- struct{}{}
		wg.Go(func() {
			<-starting
			o := l.sendWhenFree(clients, due)
			l.rec.ended(l.clock.now(), due, o)
		})
	}
	wg.Wait()
	<-ctx.Done()
}

func (l *load) sendWhenFree(clients *pool, due time.Duration) outcome {
	began := l.clock.now()
	o := noConnectionInTime
	c := clients.get(connectionWait(l.config))
	if c == nil && l.rec.saturatedSince() <= due {
		o = outcome{cause: causeUnsent}
	} else if c == nil {
		c = clients.get(began + l.config.RequestTimeout.Std() - l.clock.now())
	}
	if c != nil {
		o = l.send(c, l.clock.at(began))
		clients.put(c)
	}
	o.lag = began - due
	return o
}

func (l *load) sleepUntil(ctx context.Context, at time.Duration) bool {
	if wait := at - l.clock.now(); wait > 0 {
		return poll.Sleep(ctx, wait)
	}
	return ctx.Err() == nil
}

// send makes one request, with its retries.
func (l *load) send(c *client, began time.Time) outcome {
	timeout := l.config.RequestTimeout.Std()
	order := c.nextOrder()
	o := c.do(l, order, began.Add(timeout))
	for retries := 1; retries <= l.config.Retries && retryable(o.cause, l.config.RetryOn); retries++ {
		time.Sleep(l.config.RetryBackoff.Std())
		o = c.do(l, order, time.Now().Add(timeout))
		o.retries = retries
	}
	if o.cause == causeGenerator {
		l.broken <- ranOut(o)
		select {} // The process ends, and the request is nobody's failure.
	}
	return o
}

// pool lends out at most a fixed number of clients. The one returned last is
// lent first, so no more connections are opened than the load needs.
type pool struct {
	target *target
	slots  chan struct{}
	mu     sync.Mutex
	idle   []*client
}

func newPool(t *target, size int) *pool { return &pool{target: t, slots: make(chan struct{}, size)} }

// get gives nil if no client is free in time.
func (p *pool) get(wait time.Duration) *client {
	select {
	case p.slots <- struct{}{}:
	default:
		select {
		case p.slots <- struct{}{}:
		case <-time.After(wait):
			return nil
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) == 0 {
		return p.target.newClient()
	}
	c := p.idle[len(p.idle)-1]
	p.idle = p.idle[:len(p.idle)-1]
	return c
}

func (p *pool) put(c *client) {
	p.mu.Lock()
	p.idle = append(p.idle, c)
	p.mu.Unlock()
	<-p.slots
}
