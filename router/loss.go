package router

import (
	"context"
	"errors"
	"time"
)

// inquiryTimeout bounds the login that tells a terminated backend from a
// server that is shutting down.
const inquiryTimeout = 5 * time.Second

// lose deals with the end of a link: the session goes on without one, or ends.
func (s *session) lose(l *link, farewell *failure) {
	s.mu.Lock()
	l.lost = true
	s.mu.Unlock()
	l.close()
	dismissed := farewell != nil && s.dismissedBy(l.server, farewell)

	s.out.Lock()
	defer s.out.Unlock()
	s.mu.Lock()
	// A backend that was waiting for input when its postmaster died says so, and
	// the replies to anything that it had begun would have come first.
	s.exchange.unread = farewell != nil && farewell.Routine == "secure_read" && !s.exchange.heard
	var reply []byte
	if s.audit != nil && s.audit.withholdsReady {
		reply = readyForQuery(txNone)
	}
	switch {
	case dismissed:
		s.stop(farewell)
	case s.leaving:
		s.stop(errServerDone)
	case s.ctx.Err() == nil:
		reply = append(reply, s.settle("the connection to server "+l.server.Name+" was lost")...)
	}
	// A session that is ending keeps its dead link, so that it starts nothing new.
	if s.audit = nil; s.ctx.Err() == nil {
		s.link = nil
	}
	s.notify()
	s.mu.Unlock()
	s.out.put(reply)
	_ = s.out.Flush() // The reader of requests notices a client that has gone.
}

// dismissedBy reports whether a server that goes on running has ended this one
// session. A shutdown and pg_terminate_backend send the same error, but a
// server refuses logins before it starts to shut its backends down.
func (s *session) dismissedBy(from *server, farewell *failure) bool {
	if farewell.SeverityUnlocalized != string(severityFatal) {
		return false
	}
	if farewell.Code != codeAdminShutdown {
		return true
	}
	ctx, cancel := context.WithTimeout(s.ctx, inquiryTimeout)
	defer cancel()
	l, err := open(ctx, from, func(l *link) error { return l.logIn(s.startup.login) })
	if err != nil {
		return !unavailable(err) || errors.Is(err, context.DeadlineExceeded)
	}
	_ = l.out.send(terminate)
	l.close()
	return true
}

// settle decides the fate of a session whose server is gone, and returns what
// its client is owed. The caller holds mu.
func (s *session) settle(why string) []byte {
	x := &s.exchange
	if fatal := s.verdict(why); fatal != nil {
		s.stop(s.fail(fatal))
		return nil
	}
	if !x.awaitsReply() && x.effects == 0 && !x.failed {
		x.reset(x.status) // At most it has prepared statements and not yet sent Sync.
		if x.status != txNone {
			s.untold = notApplied(why)
		}
		return nil
	}
	status := txFailed
	if x.status == txNone || x.atStake().has(rollsBack|commits) {
		status = txNone
	}
	var reply []byte
	if !x.failed {
		reply = s.fail(notApplied(why)).encode(severityError)
	}
	if s.discarding = x.batches() == 0; !s.discarding {
		reply = append(reply, readyForQuery(status)...)
	}
	x.reset(status)
	return reply
}

// verdict returns the error that ends the session, or nil if it can go on.
func (s *session) verdict(why string) *failure {
	x := &s.exchange
	obstacle := s.state.obstacle()
	if s.startup.replication {
		obstacle = "it is a replication connection"
	}
	switch {
	case x.mayCommit() && !x.streaming:
		return outcomeUnknown(why)
	case obstacle != "" && (x.idle() || x.streaming):
		return cannotMove(obstacle)
	case obstacle != "":
		return cannotMove(obstacle + "; its open transaction was not applied")
	case x.atStake().has(begins), x.batches() > 1, x.batches() == 1 && !x.betweenBatches() && !x.copying:
		// One error cannot stand for several batches, or for a block that the
		// client takes to be open.
		return notApplied(why)
	}
	return nil
}
