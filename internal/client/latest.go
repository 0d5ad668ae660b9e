package client

import (
	"context"
	"sync"
)

// latest holds a value that is replaced whole, and wakes those who wait for the next.
type latest[T any] struct {
	mu      sync.Mutex
	value   *T
	changed chan struct{}
}

func (l *latest[T]) set(value *T) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.changed != nil {
		close(l.changed)
	}
	l.value, l.changed = value, nil
}

func (l *latest[T]) get() (*T, <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.changed == nil {
		l.changed = make(chan struct{})
	}
	return l.value, l.changed
}

// relay sends each value until ctx ends or a send fails. A slow monitor misses all but the newest.
func (l *latest[T]) relay(ctx context.Context, send func(*T) error) {
	for {
		value, changed := l.get()
		if value != nil && send(value) != nil {
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}
