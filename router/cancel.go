package router

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"io"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"
)

const (
	processIDSize = 4
	secretSize30  = 4
	secretSize32  = 32
	// cancelTimeout bounds the delivery of a cancel request to a server.
	cancelTimeout = 5 * time.Second
)

// A cancelKey is a process id followed by a secret, as on the wire.
type cancelKey string

func (k cancelKey) processID() uint32 { return binary.BigEndian.Uint32([]byte(k)) }
func (k cancelKey) secret() []byte    { return []byte(k[processIDSize:]) }

func (k cancelKey) backendKeyData() *pgproto3.BackendKeyData {
	return &pgproto3.BackendKeyData{ProcessID: k.processID(), SecretKey: k.secret()}
}

// issueKey gives a session a key for life. It has the process id of the first
// backend, which clients look for in pg_stat_activity, and the router's secret.
func (r *Router) issueKey(s *session, backend cancelKey) {
	secret := make([]byte, secretSize30)
	if s.startup.version >= protocol32 {
		secret = make([]byte, secretSize32)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for s.key == "" || r.byKey[s.key] != nil {
		_, _ = rand.Read(secret) // It never fails.
		s.key = backend[:processIDSize] + cancelKey(secret)
	}
	r.byKey[s.key] = s
}

// cancel serves a cancel request. Like PostgreSQL it ignores an unknown key.
func (r *Router) cancel(key cancelKey) {
	r.mu.Lock()
	s := r.byKey[key]
	r.mu.Unlock()
	if s == nil {
		return
	}
	if l := s.beginCancel(); l != nil {
		defer s.endCancel()
		if err := l.cancel(s.ctx); err != nil {
			r.config.Logger.Warn("cannot pass on a cancel request", "server", l.server.Name, "error", err)
		}
	}
}

// beginCancel cancels a held request, or returns the link on which one runs.
// Until endCancel nothing new is sent there, so no later request can be hit.
func (s *session) beginCancel() *link {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.interrupt != nil {
		s.interrupt(errCanceled)
		return nil
	}
	if s.link == nil || !s.exchange.awaitsReply() {
		return nil
	}
	// Only a warning tells a replicated commit from one whose wait was cancelled.
	if (s.link.quiet || s.state.quiet()) && s.exchange.mayCommit() {
		s.exchange.distrusted = true
	}
	s.cancels++
	return s.link
}

func (s *session) endCancel() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cancels--
	s.auditIfDue()
	s.notify()
}

// cancel returns when the server has signalled the link's backend.
func (l *link) cancel(ctx context.Context) error {
	ctx, stop := context.WithTimeout(ctx, cancelTimeout)
	defer stop()
	request := encode(nil, &pgproto3.CancelRequest{ProcessID: l.key.processID(), SecretKey: l.key.secret()})
	side, err := open(ctx, l.server, func(side *link) error {
		if err := side.out.send(request); err != nil {
			return err
		}
		_, err := io.Copy(io.Discard, side.conn)
		return err
	})
	if err == nil {
		side.close()
	}
	return err
}
