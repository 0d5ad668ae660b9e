package postgres

import (
	"context"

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

// Answers reports whether the target showed itself to be a live primary before
// ctx ended. An error such as "too many clients" does; "shutting down" does not.
func (p *Probe) Answers(ctx context.Context) bool {
	if p.conn == nil || p.conn.IsClosed() {
		var err error
		if p.conn, err = p.server.dial(ctx, p.target, plainSession); err != nil {
			return sqlState(err) != "" && sqlState(err) != cannotConnectNow
		}
	}
	answer, err := queryRow(ctx, p.conn, `SELECT pg_is_in_recovery()`)
	if err != nil {
		return !p.conn.IsClosed() // a backend's last words do not show that its postmaster lives
	}
	return !answer.truth(0)
}

// Close hangs up.
func (p *Probe) Close() {
	if p.conn != nil {
		hangUp(p.conn)
	}
}
