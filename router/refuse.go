package router

import "time"

// refuse answers m with an error, the way a server would.
func (s *session) refuse(m message, e effect, refusal *failure) error {
	if err := s.in.skip(m); err != nil {
		return err
	}
	if e.has(begins) && s.in.holdsFurtherBatch(m.kind) {
		return refusal // What follows a failed BEGIN must not commit on its own.
	}
	s.mu.Lock()
	s.holdUntil, s.untold, s.discarding = time.Time{}, nil, !endsBatch(m.kind)
	if s.link == nil && s.exchange.status != txNone {
		s.exchange.status = txFailed
		if only := e & transactional; only == commits || only == rollsBack {
			s.exchange.status = txNone
		}
	}
	reply := refusal.encode(severityError)
	if !s.discarding {
		reply = append(reply, readyForQuery(s.exchange.status)...)
	}
	s.mu.Unlock()
	return s.out.send(reply)
}

// holdsFurtherBatch reports whether the buffer goes on beyond the batch of the
// message that was consumed last.
func (r *reader) holdsFurtherBatch(last byte) bool {
	rest := r.buf[r.start:r.end]
	for !endsBatch(last) && len(rest) >= headerSize {
		size := min(max(sizeOf(rest), headerSize), int64(len(rest)))
		last, rest = rest[0], rest[size:]
	}
	return endsBatch(last) && len(rest) > 0
}
