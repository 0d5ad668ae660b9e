package router

import "bytes"

// relayReplies passes a link's messages to the client until the link ends.
func (s *session) relayReplies(l *link) {
	var farewell *failure
	for limit := bufferSize; ; {
		if !l.in.ready() && s.out.send(nil) != nil {
			s.stop(errClientLeft)
			break
		}
		m, err := l.in.next(limit)
		if err != nil {
			break
		}
		var last bool
		if farewell, last = s.screen(m); last {
			break
		}
		if limit, err = s.deliver(l, m); err != nil {
			s.stop(err)
			break
		}
		if !m.whole() { // A request may have taken the rest of it for news.
			s.mu.Lock()
			s.notify()
			s.mu.Unlock()
		}
	}
	s.lose(l, farewell)
}

// screen reports whether m ends the link, with the server's reason if it gave one.
func (s *session) screen(m message) (farewell *failure, last bool) {
	switch m.kind {
	case msgError:
		if level := field(m, fieldSeverity); string(level) == string(severityFatal) || string(level) == "PANIC" {
			return decodeFailure(m), true
		}
	case msgNotice:
		switch string(field(m, fieldRoutine)) {
		case "quickdie": // A crash or an immediate shutdown.
			return nil, true
		case "SyncRepWaitForLSN": // The success that follows is no acknowledgement.
			s.stop(s.fail(errUnreplicated))
			return nil, true
		}
	}
	return nil, false
}

// deliver consumes m, and returns how much of the next message must be read.
func (s *session) deliver(l *link, m message) (limit int, err error) {
	s.out.Lock()
	defer s.out.Unlock()
	s.mu.Lock()
	if s.exchange.distrusted && (m.kind == msgCommandComplete || m.kind == msgReadyForQuery) {
		s.mu.Unlock()
		return 0, s.fail(outcomeUnknown("a cancel request may have interrupted a commit's wait for a standby, and client_min_messages hides the warning"))
	}
	pass := s.observe(m)
	if limit = bufferSize; s.audit != nil {
		limit = maxInspected
	}
	s.notify()
	s.mu.Unlock()

	if !pass {
		_ = l.in.skip(m) // The next read fails too.
		return limit, nil
	}
	if err = l.in.relay(m, s.out); err != nil {
		s.torn = true
		s.router.failed.Add(1)
	}
	return limit, err
}

// observe follows a reply, and reports whether the client should get it.
func (s *session) observe(m message) bool {
	switch {
	case m.kind == msgParameterStatus:
		s.reported.record(m)
		return true
	case m.kind == msgNotification:
		return true
	case s.audit != nil:
		return s.observeAudit(m)
	case m.kind == msgCommandComplete && dropsAllStatements(m.body()):
		s.state.statements.dropNamed()
	}
	pass := s.exchange.received(m)
	if m.kind == msgReadyForQuery && s.auditIfDue() {
		// The client hears that its change is done once the change is safe.
		s.audit.withholdsReady = true
		return false
	}
	return pass
}

func dropsAllStatements(tag []byte) bool {
	return bytes.Equal(tag, []byte("DISCARD ALL\x00")) || bytes.Equal(tag, []byte("DEALLOCATE ALL\x00"))
}
