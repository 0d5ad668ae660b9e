package router

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"

	"github.com/jackc/pgx/v5/pgproto3"
)

var dialer = net.Dialer{KeepAliveConfig: keepAlive}

// maxGreetingSize bounds what a server may send before it is ready.
const maxGreetingSize = 1 << 20

// A link is one connection to a server.
type link struct {
	server *server
	conn   net.Conn
	in     *reader
	out    *writer
	close  func()
	unread func() bool // the socket holds a message, or its end

	key      cancelKey
	reported parameters
	notices  []byte // those of the login
	quiet    bool   // it began with warnings turned off
	lost     bool   // its replies have ended; under the session's mu
}

func (l *link) usable() bool { return !l.lost && l.server.tenure.Err() == nil }

// connect opens a connection that closes when the server's tenure ends.
func connect(ctx context.Context, to *server) (*link, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(to.tenure, cancel)()
	conn, err := dialer.DialContext(ctx, "tcp", to.Addr)
	if err != nil {
		return nil, err
	}
	forget := context.AfterFunc(to.tenure, func() { _ = conn.Close() })
	l := &link{server: to, conn: conn, in: newReader(conn), out: newWriter(conn), unread: peeker(conn), reported: parameters{}}
	l.close = func() { forget(); _ = conn.Close() }
	return l, nil
}

// open connects and runs setUp, which ctx interrupts. The link outlives ctx.
func open(ctx context.Context, to *server, setUp func(*link) error) (*link, error) {
	l, err := connect(ctx, to)
	if err != nil {
		return nil, err
	}
	keep := context.AfterFunc(ctx, l.close)
	err = setUp(l)
	if !keep() {
		err = ctx.Err()
	}
	if err != nil {
		l.close()
		return nil, err
	}
	return l, nil
}

// onClose adds f to what the first close does.
func (l *link) onClose(f func()) {
	closeConn := l.close
	l.close = sync.OnceFunc(func() { closeConn(); f() })
}

// logIn returns a *failure if the server refuses.
func (l *link) logIn(startupPacket []byte) error {
	if err := l.out.send(startupPacket); err != nil {
		return err
	}
	for size := 0; size < maxGreetingSize; {
		m, err := l.in.next(bufferSize)
		if err != nil {
			return fmt.Errorf("log in: %s", err.Error()) // Not wrapped: the fault is not the client's.
		}
		if !m.whole() {
			break
		}
		if err := l.takeGreeting(m); err != nil {
			return err
		}
		l.in.consume(m.size)
		if size += m.size; m.kind == msgReadyForQuery {
			return l.checkRole()
		}
	}
	return errors.New("it does not answer like PostgreSQL")
}

func (l *link) takeGreeting(m message) error {
	switch m.kind {
	case msgError:
		return decodeFailure(m)
	case msgAuthentication:
		if len(m.body()) < 4 || binary.BigEndian.Uint32(m.body()) != 0 {
			return newFailure(codeNotAuthorized, fmt.Sprintf("server %s asks for a password, and the router can log in only by trust", l.server.Name),
				"Add a trust line for the router's address to the server's pg_hba.conf.")
		}
	case msgParameterStatus:
		l.reported.record(m)
	case msgBackendKeyData:
		l.key = cancelKey(m.body())
	case msgNotice:
		l.notices = append(l.notices, m.head...)
	}
	return nil
}

// checkRole believes the server over the topology. Once is enough: a primary
// cannot go back into recovery without ending its connections.
func (l *link) checkRole() error {
	inRecovery, reported := l.reported["in_hot_standby"]
	switch {
	case !reported || len(l.key) <= processIDSize:
		return newFailure(codeNotSupported, fmt.Sprintf("server %s does not say whether it is in recovery", l.server.Name),
			"Use PostgreSQL 14 or later.")
	case inRecovery == "on" && !l.server.standby:
		return errors.New("it is in recovery")
	case inRecovery != "on" && l.server.standby:
		return errors.New("it is not in recovery")
	}
	return nil
}

// askIfQuiet learns whether the client's options, or a default of its role,
// database or server, hide warnings. The greeting does not say.
func (l *link) askIfQuiet() error {
	if err := l.out.send(encode(nil, &pgproto3.Query{String: "SHOW client_min_messages"})); err != nil {
		return err
	}
	refusal, err := l.awaitReady(func(row message) { l.quiet = bytes.HasSuffix(row.body(), []byte("error")) })
	l.quiet = l.quiet || refusal != nil
	return err
}

// unavailable reports whether err means that a server is down, starting or
// stopping, as opposed to one that is up and says no.
func unavailable(err error) bool {
	var refusal *failure
	return !errors.As(err, &refusal) ||
		slices.Contains([]string{codeCannotConnectNow, codeAdminShutdown, codeCrashShutdown}, refusal.Code)
}
