package monitor

import (
	"context"
	"sync"
	"time"

	"github.com/pgbaton/pgbaton/internal/pause"
)

const (
	clockTick = 50 * time.Millisecond
	// pauseLength is below the least unhealthy-after, so no pause that goes unnoticed can make a node silent.
	pauseLength = 250 * time.Millisecond
)

// clock tells the time, and since when this process has been running without a pause.
type clock struct {
	mu          sync.Mutex
	last, awake time.Time
}

// read looks for a pause itself: after one, a decision may well run before the ticker does.
func (c *clock) read() (now, awake time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now = time.Now()
	c.advance(now)
	return now, c.awake
}

// advance also takes a step of the wall clock for a pause. The log's times are
// wall times, and a suspended machine's monotonic clock stands still.
func (c *clock) advance(now time.Time) {
	if now.Sub(c.last) > pauseLength || now.Round(0).Sub(c.last.Round(0)).Abs() > pauseLength {
		c.awake = now
	}
	c.last = now
}

func (c *clock) run(ctx context.Context) {
	for pause.For(ctx, clockTick) {
		c.read()
	}
}

// A signal wakes all who wait for it. Take its channel before looking at what it is about.
type signal struct {
	mu   sync.Mutex
	next chan struct{}
}

func (s *signal) wait() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next == nil {
		s.next = make(chan struct{})
	}
	return s.next
}

func (s *signal) fire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.next != nil {
		close(s.next)
		s.next = nil
	}
}

// A bell wakes one goroutine. Rings that come while it is busy count as one.
type bell chan struct{}

func newBell() bell { return make(bell, 1) }

func (b bell) ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}
