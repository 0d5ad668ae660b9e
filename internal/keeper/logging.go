package keeper

import (
	"context"
	"log/slog"
	"time"
)

// logBacklog is how many lines may wait for a log that hangs. Later ones are dropped.
const logBacklog = 1024

// queuedHandler writes from a goroutine of its own: the log may be on the disk that has stalled.
type queuedHandler struct {
	slog.Handler
	queue chan<- func()
}

// unblocked returns a logger that never waits, and a function that flushes it and ends it.
func unblocked(log *slog.Logger) (*slog.Logger, func()) {
	queue, done := make(chan func(), logBacklog), make(chan struct{})
	go func() {
		defer close(done)
		for write := <-queue; write != nil; write = <-queue {
			write()
		}
	}()
	handler := queuedHandler{log.Handler(), queue}
	return slog.New(handler), func() {
		handler.offer(nil)
		select {
		case <-done:
		case <-time.After(time.Second):
		}
	}
}

func (h queuedHandler) offer(write func()) {
	select {
	case h.queue <- write:
	default:
	}
}

func (h queuedHandler) Handle(ctx context.Context, record slog.Record) error {
	record = record.Clone()
	h.offer(func() { _ = h.Handler.Handle(ctx, record) })
	return nil
}

func (h queuedHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return queuedHandler{h.Handler.WithAttrs(attrs), h.queue}
}

func (h queuedHandler) WithGroup(name string) slog.Handler {
	return queuedHandler{h.Handler.WithGroup(name), h.queue}
}
