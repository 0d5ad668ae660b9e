package postgres

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgbaton/pgbaton/fsm"
)

// Probe asks another node's server for a sign of life, on a kept connection. It has one user.
type Probe struct {
	server *Server
	target fsm.Address
	conn   *pgconn.PgConn
}

// Probe returns a probe of target, which the caller closes.
func (s *Server) Probe(target fsm.Address) *Probe { return &Probe{server: s, target: target} }

// Answers reports whether the target replied before ctx ended. An error from it is a reply too.
func (p *Probe) Answers(ctx context.Context) bool {
	if p.conn != nil && !p.conn.IsClosed() {
		// A backend's last words do not show that its postmaster lives, so a lost connection is dialled again.
		if _, err := query(ctx, p.conn, `;`); err == nil || !p.conn.IsClosed() {
			return true
		}
	}
	var err error
	p.conn, err = p.server.dial(ctx, p.target, plainSession)
	reply := new(pgconn.PgError)
	return err == nil || errors.As(err, &reply)
}

// Close hangs up.
func (p *Probe) Close() {
	if p.conn != nil {
		hangUp(p.conn)
	}
}
