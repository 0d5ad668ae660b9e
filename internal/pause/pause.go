// Package pause waits between the rounds of a loop. It must not be used to wait for something that could say when it is done.
package pause

import (
	"context"
	"time"
)

// For waits, and reports whether the context is still live.
func For(ctx context.Context, length time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(length):
	}
	return ctx.Err() == nil
}
