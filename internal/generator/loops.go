package generator

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/longhaul-tests/longhaul/internal/poll"
)

// refusedPause keeps a closed loop from spinning on a dead address.
const refusedPause = 10 * time.Millisecond

// dueAt is when the n-th request, from 0, is due at a steady rate.
func dueAt(n int64, rate float64) time.Duration {
	return time.Duration(float64(n) / rate * float64(time.Second))
}

// firstDue is the number of the first request that is due at or after a time.
func firstDue(at time.Duration, rate float64) int64 {
	n := int64(at.Seconds() * rate)
	if dueAt(n, rate) < at {
		n++
	}
	return n
}

// closedLoop keeps one request in flight per connection or user.
func (l *load) closedLoop(ctx context.Context, t *target) {
	senders := cmp.Or(l.config.Users, l.config.Connections)
	var pace time.Duration
	if l.config.RatePerUser > 0 {
		pace = dueAt(1, l.config.RatePerUser)
	}
	var wg sync.WaitGroup
	for i := range senders {
		wg.Go(func() {
			c := t.newClient()
			defer c.close()
			// Paced users are spread over one interval, so they do not send in waves.
			next := l.clock.now() + pace/time.Duration(senders)*time.Duration(i)
			for l.sleepUntil(ctx, next) {
				now := l.clock.now()
				if !l.rec.sending(now) {
					return
				}
				o := l.send(c, l.clock.at(now))
				ended := l.clock.now()
				l.rec.ended(ended, now, o)
				if next = max(next+pace, ended); o.cause == causeConnection {
					next = max(next, ended+refusedPause)
				}
			}
		})
	}
	wg.Wait()
	<-ctx.Done()
}

// openLoop sends at a fixed rate, whatever the service does. Latency and the
// time-out count from when a request was due, so waiting for a connection shows.
func (l *load) openLoop(ctx context.Context, t *target, rate float64) {
	clients := newPool(t, l.pool)
	var wg sync.WaitGroup
	for n := firstDue(l.rec.began, rate); dueAt(n, rate) < l.rec.windowEnd(); n++ {
		due := dueAt(n, rate)
		// A request that was due within the window is sent even if the window has just closed.
		if !l.sleepUntil(ctx, due) && l.clock.now() < due {
			break
		}
		if now := l.clock.now(); now-due > frozenAfter {
			// The generator was not running. A burst would not make up for it.
			n = firstDue(now, rate) - 1
			continue
		}
		if !l.rec.sending(due) {
			break
		}
		wg.Go(func() {
			o := outcome{cause: causeTimeout, detail: "no connection was free within the request_timeout"}
			if c := clients.get(l.clock.at(due + l.config.RequestTimeout.Std())); c != nil {
				o = l.send(c, l.clock.at(due))
				clients.put(c)
			}
			l.rec.ended(l.clock.now(), due, o)
		})
	}
	wg.Wait()
	<-ctx.Done()
}

func (l *load) sleepUntil(ctx context.Context, at time.Duration) bool {
	if wait := at - l.clock.now(); wait > 0 {
		return poll.Sleep(ctx, wait)
	}
	return ctx.Err() == nil
}

// send makes one request, with its retries.
func (l *load) send(c *client, due time.Time) outcome {
	timeout := l.config.RequestTimeout.Std()
	o := c.do(due.Add(timeout))
	for retries := 1; retries <= l.config.Retries && retryable(o.cause, l.config.RetryOn); retries++ {
		time.Sleep(l.config.RetryBackoff.Std())
		o = c.do(time.Now().Add(timeout))
		o.retries = retries
	}
	if o.cause == causeGenerator {
		l.broken <- errors.New("this machine ran out of files or ports: " + o.detail)
		select {} // The process ends, and the request is nobody's failure.
	}
	return o
}

func retryable(cause string, on []string) bool {
	status, isStatus := strings.CutPrefix(cause, statusPrefix)
	for _, want := range on {
		if want == status || isStatus && want == status[:1]+"xx" {
			return true
		}
	}
	return cause != "" && len(on) == 0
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

// get gives nil if no client is free by the deadline.
func (p *pool) get(deadline time.Time) *client {
	select {
	case p.slots <- struct{}{}:
	case <-time.After(time.Until(deadline)):
		return nil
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
