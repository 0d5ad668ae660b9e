package postgres

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgbaton/pgbaton/fsm"
)

const (
	connectTimeout = 5 * time.Second

	// firstTransactionTimeout is the first version that has transaction_timeout.
	firstTransactionTimeout Major = 17

	tooManyConnections = "53300"
	stoppingClass      = "57P"
	cannotConnectNow   = "57P03" // starting up, or shutting down
)

var errNotRunning = errors.New("PostgreSQL is not running")

type sessionKind bool

const (
	plainSession       sessionKind = false
	replicationSession sessionKind = true // takes replication commands as well as SQL
)

// sessionSettings keep an operator's defaults from delaying, ending or redirecting our own SQL.
func (s *Server) sessionSettings() map[string]string {
	settings := map[string]string{
		"statement_timeout": "0", "lock_timeout": "0", "idle_session_timeout": "0", "idle_in_transaction_session_timeout": "0",
		"synchronous_commit": "local", "search_path": "pg_catalog,pg_temp",
		"default_transaction_read_only": "off", "default_transaction_isolation": "read committed",
	}
	if s.Programs().Major >= firstTransactionTimeout {
		settings["transaction_timeout"] = "0"
	}
	return settings
}

// conninfo reaches a server under an application name. Only a standby that may acknowledge commits uses its SlotName.
func conninfo(to fsm.Address, application string) string {
	return fmt.Sprintf("host=%s port=%d user=%s application_name=%s sslmode=disable connect_timeout=%d",
		conninfoValue(to.Host), to.Port, superuser, conninfoValue(application), int(connectTimeout.Seconds()))
}

func conninfoValue(text string) string {
	return "'" + strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(text) + "'"
}

// libpqLiveness has libpq give up on a silent host.
const libpqLiveness = " gssencmode=disable keepalives_idle=5 keepalives_interval=2 keepalives_count=5 tcp_user_timeout=15000"

func (s *Server) helperConninfo(to fsm.Address, application string) string {
	settings := s.sessionSettings()
	var options []string
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		options = append(options, "-c", name+"="+strings.ReplaceAll(settings[name], " ", `\ `))
	}
	return conninfo(to, application) + libpqLiveness + " dbname=" + ownDatabase + " options=" + conninfoValue(strings.Join(options, " "))
}

func (s *Server) dial(ctx context.Context, to fsm.Address, kind sessionKind) (*pgconn.PgConn, error) {
	config, err := pgconn.ParseConfig(conninfo(fsm.Address{Host: "localhost", Port: to.Port}, "pgbaton-keeper"))
	if err != nil {
		return nil, err
	}
	// The host is set apart, because a comma in a socket's directory would make it a list.
	config.Host, config.Database, config.ValidateConnect = to.Host, ownDatabase, nil
	config.RuntimeParams = s.sessionSettings()
	config.RuntimeParams["application_name"] = "pgbaton-keeper"
	if kind == replicationSession {
		config.RuntimeParams["replication"] = "database"
	}
	return pgconn.ConnectConfig(ctx, config)
}

func (s *Server) dialLocal(ctx context.Context, kind sessionKind) (*pgconn.PgConn, error) {
	p := s.postmaster.Load()
	if p == nil {
		return nil, errNotRunning
	}
	conn, err := s.dial(ctx, p.socket, kind)
	if sqlState(err) == tooManyConnections && kind == plainSession {
		return s.dial(ctx, p.socket, replicationSession) // clients cannot use up the WAL senders
	}
	return conn, err
}

// sqlState is empty unless err is a server's reply.
func sqlState(err error) string {
	if reply, ok := errors.AsType[*pgconn.PgError](err); ok {
		return reply.Code
	}
	return ""
}

func hangUp(conn *pgconn.PgConn) {
	ctx, cancel := context.WithTimeout(context.Background(), 100*time.Millisecond)
	defer cancel()
	_ = conn.Close(ctx) // the socket is closed whatever the server makes of it
}

// session is a kept connection to the local server. It has one user.
type session struct {
	server *Server
	conn   *pgconn.PgConn
}

// rows runs statements that are safe to run twice: a kept connection may turn out to have been ended.
func (c *session) rows(ctx context.Context, sql string) ([]row, error) {
	if c.conn != nil && !c.conn.IsClosed() {
		if rows, err := query(ctx, c.conn, sql); err == nil || !c.conn.IsClosed() || ctx.Err() != nil {
			return rows, err
		}
	}
	var err error
	if c.conn, err = c.server.dialLocal(ctx, plainSession); err != nil {
		return nil, err
	}
	return query(ctx, c.conn, sql)
}

func (c *session) row(ctx context.Context, sql string) (row, error) { return first(c.rows(ctx, sql)) }

func (c *session) exec(ctx context.Context, sql string) error {
	_, err := c.rows(ctx, sql)
	return err
}

func (c *session) close() {
	if c.conn != nil {
		hangUp(c.conn)
	}
}

// query returns the rows of the last statement in sql.
func query(ctx context.Context, conn *pgconn.PgConn, sql string) ([]row, error) {
	results, err := conn.Exec(ctx, sql).ReadAll()
	if err != nil || len(results) == 0 {
		return nil, err
	}
	var rows []row
	for _, columns := range results[len(results)-1].Rows {
		rows = append(rows, columns)
	}
	return rows, nil
}

func queryRow(ctx context.Context, conn *pgconn.PgConn, sql string) (row, error) {
	return first(query(ctx, conn, sql))
}

func first(rows []row, err error) (row, error) {
	if err == nil && len(rows) == 0 {
		err = errors.New("a query that always has a row returned none")
	}
	if err != nil {
		return nil, err
	}
	return rows[0], nil
}

// row is one row of an answer, as text. NULL reads as the zero value.
type row [][]byte

func (r row) text(column int) string { return string(r[column]) }
func (r row) truth(column int) bool  { return r.text(column) == "t" }

func (r row) number(column int) uint64 {
	number, _ := strconv.ParseUint(r.text(column), 10, 64)
	return number
}

func (r row) lsn(column int) fsm.LSN {
	lsn, _ := fsm.ParseLSN(r.text(column))
	return lsn
}

// literal quotes text for SQL, whatever standard_conforming_strings is.
func literal(text string) string { return "E" + quoted(text) }
