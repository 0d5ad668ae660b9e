package router

import (
	"errors"
	"io"
	"time"
)

// A step is what becomes of a client's next message.
type step uint8

const (
	stepSend   step = iota
	stepDrop        // no server needs to see it
	stepReady       // a Sync that the router answers itself
	stepWait        // for the session's own server to catch up
	stepHold        // for a server that takes new work
	stepReport      // that the transaction has been lost
)

// relayRequests passes the client's messages on until the session ends.
func (s *session) relayRequests() error {
	var unflushed *link
	for {
		if !s.in.ready() {
			unflushed = flushLink(unflushed)
		}
		m, err := s.nextRequest()
		if err != nil || m.kind == msgTerminate {
			flushLink(unflushed)
			return s.leave(err)
		}
		s.mu.Lock()
		next := s.route(m)
		if next == stepSend {
			unflushed = s.link
			err = s.send(m)
		} else {
			err = s.divert(next, m, unflushed)
		}
		if err != nil {
			return err
		}
	}
}

// flushLink ignores errors: the reader of the link's replies sees its end too.
func flushLink(l *link) *link {
	if l != nil {
		_ = l.out.send(nil)
	}
	return nil
}

func (s *session) nextRequest() (message, error) {
	m, err := s.in.next(headerSize)
	switch {
	case err != nil:
		return m, err
	case !extended(m.kind) && !endsBatch(m.kind) && !passive(m.kind) && m.kind != msgTerminate:
		return m, protocolViolation("invalid frontend message type %q", m.kind)
	case m.size > maxMessageSize:
		return m, protocolViolation("a message of %d bytes is over the limit of %d", m.size, maxMessageSize)
	case (m.kind == msgQuery || m.kind == msgParse) && m.size <= maxInspected:
		return s.in.next(maxInspected)
	}
	return s.in.next(bufferSize)
}

// route decides what to do with m. The caller holds mu.
func (s *session) route(m message) step {
	x, l := &s.exchange, s.link
	switch {
	case l != nil && !l.usable(), s.audit != nil && s.audit.withholdsReady:
		return stepWait
	case m.kind == msgSync && (s.discarding || l == nil || x.idle() && (s.audit != nil || s.draining())):
		return stepReady
	case s.discarding, passive(m.kind) && !x.inFlight():
		return stepDrop
	case passive(m.kind):
		return stepSend
	case s.untold != nil && s.peekEffect(m)&transactional != rollsBack:
		return stepReport
	case s.cancels > 0:
		return stepWait
	case l == nil, s.audit != nil, x.idle() && s.draining():
		return stepHold
	case m.kind != msgSync && x.betweenBatches() && s.draining():
		return stepWait
	case !x.inFlight() && s.state.holds == "" && l.unread():
		// A server that speaks unasked is most likely saying farewell, unless the
		// session listens. What is not sent to it can still run on the next one.
		return stepWait
	}
	return stepSend
}

// send records m, releases mu, and streams m to the server.
func (s *session) send(m message) error {
	l := s.link
	s.holdUntil, s.untold = time.Time{}, nil
	prelude := s.track(m)
	s.mu.Unlock()

	l.out.Lock()
	defer l.out.Unlock()
	l.out.put(prelude)
	if !m.whole() && (m.kind == msgQuery || m.kind == msgParse) {
		return s.in.relay(m, io.MultiWriter(&settingFinder{session: s}, l.out))
	}
	return s.in.relay(m, l.out)
}

// divert releases mu and takes a step other than sending m. A step that does
// not consume m leaves it to be routed again.
func (s *session) divert(next step, m message, unflushed *link) error {
	changed, untold, status, e := s.nextChange(), s.untold, s.exchange.status, s.peekEffect(m)
	if next == stepReady {
		s.discarding = false
	}
	s.mu.Unlock()
	flushLink(unflushed)
	switch next {
	case stepReady:
		return errors.Join(s.in.skip(m), s.out.send(readyForQuery(status)))
	case stepWait:
		select {
		case <-changed:
		case <-s.ctx.Done():
		}
		return s.ctx.Err()
	case stepHold:
		refusal, err := s.hold()
		if refusal == nil {
			return err
		}
		return s.refuse(m, e, refusal)
	case stepReport:
		return s.refuse(m, e, s.fail(untold))
	default:
		return s.in.skip(m)
	}
}

// leave lets the server finish what a departing client has sent, as it would
// on a direct connection.
func (s *session) leave(readErr error) error {
	if readErr != nil && !errors.Is(readErr, io.EOF) {
		return readErr
	}
	s.mu.Lock()
	l := s.link
	s.leaving = true
	wait := s.exchange.awaitsReply() || s.audit != nil
	s.mu.Unlock()
	if l == nil {
		return errClientLeft
	}
	_ = l.out.send(terminate)
	if wait {
		closeWrite(l.conn)
		<-s.ctx.Done()
	}
	return errClientLeft
}
