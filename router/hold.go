package router

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"
)

const (
	// A published server that does not take connections is tried again after a
	// pause that doubles between these bounds. A new topology cuts it short.
	minRedialPause = 5 * time.Millisecond
	maxRedialPause = 100 * time.Millisecond
	// maxReadAhead is how much of a held client's input is read in order to see
	// whether the client has left.
	maxReadAhead = 16 << 20
)

// A wait is one login or request that has no server to run on.
type wait struct {
	*session
	counted   bool
	failed    []*server // since the last pause
	pause     time.Duration
	lastError error
}

// hold returns when the session has a server that takes new work. Otherwise it
// returns a refusal of the held request, or an error that ends the session.
func (s *session) hold() (refusal *failure, err error) {
	if s.holdUntil.IsZero() {
		s.holdUntil = time.Now().Add(s.router.config.HoldTimeout)
	}
	interruptible, interrupt := context.WithCancelCause(s.ctx)
	ctx, cancel := context.WithDeadline(interruptible, s.holdUntil)
	defer interrupt(nil)
	defer cancel()

	w := wait{session: s, pause: minRedialPause}
	s.setInterrupt(interrupt)
	stopWatching := s.watchClient()
	err = w.untilServed(ctx)
	s.setInterrupt(nil)
	if w.counted {
		s.router.waiting.Add(-1)
	}
	switch ended := stopWatching(); {
	case ended != nil:
		return nil, ended
	case interruptible.Err() != nil:
		return errCanceled, nil
	case errors.Is(err, errWaitOver):
		return s.fail(w.timedOut()), nil
	}
	return nil, err
}

var errWaitOver = errors.New("the wait is over")

func (s *session) setInterrupt(interrupt context.CancelCauseFunc) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.interrupt = interrupt
}

// watchClient ends the session if its client leaves. Until stop is called, it
// owns the client's reader.
func (s *session) watchClient() (stop func() error) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		var err error
		for err == nil && s.in.buffered() < maxReadAhead {
			_, err = s.in.peek(s.in.buffered() + 1)
		}
		if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			s.stop(errClientLeft)
		}
	}()
	return func() error {
		_ = s.conn.SetReadDeadline(longAgo)
		<-done
		return s.resumeReading()
	}
}

func (w *wait) untilServed(ctx context.Context) error {
	for ctx.Err() == nil {
		rerouted := w.router.view.Load().rerouted
		w.mu.Lock()
		linked, changed := w.link != nil, w.nextChange()
		draining := linked && w.draining()
		served := linked && w.link.usable() && !draining && w.audit == nil
		w.mu.Unlock()
		if served {
			return nil
		}
		if !linked {
			if done, err := w.tryServers(ctx); done {
				return err
			}
		}
		if !linked || draining {
			w.count()
		}
		w.sleep(ctx, rerouted, changed)
	}
	return errWaitOver
}

// tryServers tries each fit server once, and reports whether the wait is over.
func (w *wait) tryServers(ctx context.Context) (done bool, err error) {
	for ctx.Err() == nil {
		to := w.router.reserve(w.startup.target, w.failed)
		if to == nil {
			break
		}
		err := w.attach(ctx, to)
		if err == nil || !errors.Is(err, errTryAgain) {
			return true, err
		}
		if ctx.Err() == nil || w.lastError == nil {
			w.lastError = err
		}
		if w.failed = append(w.failed, to); !to.standby {
			break
		}
	}
	return false, nil
}

func (w *wait) count() {
	if !w.counted {
		w.counted = true
		w.router.held.Add(1)
		w.router.waiting.Add(1)
	}
}

func (w *wait) sleep(ctx context.Context, rerouted, changed <-chan struct{}) {
	var redial <-chan time.Time
	if len(w.failed) > 0 {
		redial = time.After(w.pause)
		w.failed, w.pause = nil, min(2*w.pause, maxRedialPause)
	}
	select {
	case <-rerouted:
		w.pause = minRedialPause
	case <-changed:
	case <-redial:
	case <-ctx.Done():
	}
}

func (w *wait) timedOut() *failure {
	message := fmt.Sprintf("no server within the hold timeout of %s: %s", w.router.config.HoldTimeout, w.cause())
	if w.key == "" {
		return newFailure(codeCannotConnectNow, message, "Check the servers, for example with: ctl show state")
	}
	return notApplied(message)
}

func (w *wait) cause() string {
	v := w.router.view.Load()
	var cause string
	switch {
	case w.startup.target == targetStandby && len(v.standbys) == 0:
		cause = "there is no standby"
	case w.startup.target != targetStandby && v.primary == nil:
		cause = "there is no primary"
	case w.startup.target != targetStandby && v.draining:
		cause = "the primary is draining for a switchover"
	case w.lastError != nil:
		cause = w.lastError.Error()
	default:
		cause = "the server does not answer"
	}
	if v.reason != "" {
		cause += " (" + v.reason + ")"
	}
	return cause
}
