package router

import (
	"context"
	"errors"
	"net"
	"os"
	"sync"
	"time"
)

// A session is one client, for as long as it stays connected. One goroutine
// reads its requests, and opens a link to a server when they need one. Each
// link has a goroutine that reads the replies and deals with the link's loss.
//
// Locks are taken in the order out, mu. Nothing blocks while mu is held.
type session struct {
	router  *Router
	ctx     context.Context
	stop    context.CancelCauseFunc // a *failure as the cause is the client's last message
	workers sync.WaitGroup

	conn    net.Conn
	in      *reader
	out     *writer
	torn    bool // the client got part of a message and can be told no more; under out
	startup startup
	key     cancelKey

	holdUntil time.Time // only the goroutine that reads requests uses it

	mu         sync.Mutex
	link       *link // nil while the session has no server
	exchange   exchange
	state      state
	scanner    scanner
	portals    portals
	reported   parameters              // as the client knows them; nil before it is greeted
	audit      *audit                  // the one in flight
	untold     *failure                // the transaction is gone, and the next request learns of it
	discarding bool                    // the router failed a request itself, and skips to Sync
	leaving    bool                    // the client has sent its last request
	interrupt  context.CancelCauseFunc // ends the current hold
	cancels    int                     // cancel requests on their way to the server
	changed    chan struct{}           // nil while nobody waits
}

func newSession(ctx context.Context, r *Router, conn net.Conn) *session {
	s := &session{router: r, conn: conn, in: newReader(conn), out: newWriter(conn)}
	s.ctx, s.stop = context.WithCancelCause(ctx)
	s.exchange = exchange{status: txNone, statements: &s.state.statements}
	return s
}

func (s *session) run() {
	_ = s.conn.SetReadDeadline(time.Now().Add(s.router.config.LoginTimeout))
	s.workers.Add(1)
	context.AfterFunc(s.ctx, func() {
		defer s.workers.Done()
		_ = s.conn.SetReadDeadline(longAgo)
		_ = s.conn.SetWriteDeadline(time.Now().Add(partingTime))
		s.closeLink()
	})
	s.stop(s.serve())
	s.closeLink()
	s.workers.Wait()
	s.router.unregister(s)
	s.part(context.Cause(s.ctx))
}

func (s *session) serve() error {
	opening, err := readOpening(s.in, s.conn)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return protocolViolation("no start-up packet arrived within %s", s.router.config.LoginTimeout)
	} else if err != nil {
		return err
	}
	if opening.code == requestCancel {
		s.router.cancel(cancelKey(opening.body))
		return errClientLeft
	}
	if err := s.logIn(opening); err != nil {
		return err
	}
	return s.relayRequests()
}

func (s *session) logIn(opening packet) (err error) {
	if s.startup, err = parseStartup(opening); err != nil {
		return err
	}
	if err := errors.Join(s.router.register(s), s.resumeReading()); err != nil {
		return err
	}
	if err := s.out.send(s.startup.negotiation()); err != nil {
		return err
	}
	refusal, err := s.hold()
	if refusal != nil {
		return refusal
	}
	s.holdUntil = time.Time{}
	return err
}

// resumeReading lifts the read deadline, unless the session's end has set it.
func (s *session) resumeReading() error {
	_ = s.conn.SetReadDeadline(time.Time{})
	return context.Cause(s.ctx)
}

func (s *session) closeLink() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.link != nil {
		s.link.close()
	}
}

// part gives the client the rest of its replies and the reason for the end.
func (s *session) part(cause error) {
	var reason *failure
	if !errors.As(cause, &reason) || s.torn {
		_ = s.out.send(nil)
		return
	}
	if reason == errShutdown && s.exchange.mayCommit() {
		reason = outcomeUnknown("the router is shutting down")
	}
	if s.out.send(reason.encode(severityFatal)) == nil {
		linger(s.conn)
	}
}

// nextChange returns a channel that notify closes. The caller holds mu.
func (s *session) nextChange() <-chan struct{} {
	if s.changed == nil {
		s.changed = make(chan struct{})
	}
	return s.changed
}

func (s *session) notify() {
	if s.changed != nil {
		close(s.changed)
		s.changed = nil
	}
}
