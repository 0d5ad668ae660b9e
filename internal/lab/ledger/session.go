package ledger

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

const (
	// interval separates the writes of a session, and so is the least pause that can be measured.
	interval = 20 * time.Millisecond
	// patience outlasts a router's default hold-timeout.
	patience = 45 * time.Second
)

// A write says who took it, and whether an earlier one was there.
const insert = `INSERT INTO pgbaton_ledger VALUES ($1, $2) RETURNING
	current_setting('port'),
	substr(pg_walfile_name(pg_current_wal_insert_lsn()), 1, 8),
	$3::bigint = 0 OR EXISTS (SELECT FROM pgbaton_ledger WHERE run = $1 AND id = $3)`

// Failure is an SQLSTATE, or one of the kinds of failure that have none.
type Failure string

// The failures that mean something to the ledger.
const (
	// NotApplied is the router's promise that a write had no effect.
	NotApplied Failure = "40001"
	readOnly   Failure = "25006"
	timedOut   Failure = "timeout"
	broken     Failure = "connection"
)

type session struct {
	ledger  *Ledger
	route   RouteName
	connect Connector
	conn    *pgconn.PgConn
}

func (s *session) run(ctx context.Context) {
	defer s.hangUp()
	for {
		w := s.ledger.begin(s.route)
		err := s.write(ctx, &w)
		if ctx.Err() != nil {
			return
		}
		if err != nil {
			w.failure = classify(err)
		}
		s.ledger.record(w)
		time.Sleep(interval)
	}
}

func (s *session) write(ctx context.Context, w *write) (err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if s.conn == nil || s.conn.IsClosed() {
		if s.conn, err = s.connect(ctx); err != nil {
			return err
		}
	}
	arguments := [][]byte{fmt.Append(nil, s.ledger.run), fmt.Append(nil, w.id), fmt.Append(nil, w.follows)}
	result := s.conn.ExecParams(ctx, insert, arguments, nil, nil, nil).Read()
	if result.Err != nil {
		return result.Err
	}
	return w.readAnswer(result.Rows[0])
}

func (w *write) readAnswer(row [][]byte) error {
	port, portErr := strconv.Atoi(string(row[0]))
	timeline, timelineErr := strconv.ParseUint(string(row[1]), 16, 32)
	w.by, w.stale = reign{port: port, timeline: uint32(timeline)}, string(row[2]) != "t"
	return errors.Join(portErr, timelineErr)
}

func (s *session) hangUp() {
	if s.conn != nil {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = s.conn.Close(ctx)
	}
}

func classify(err error) Failure {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		return Failure(refusal.Code)
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return timedOut
	}
	return broken
}
