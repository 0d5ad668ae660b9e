package router_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgbaton/pgbaton/internal/pgtest"
	"github.com/pgbaton/pgbaton/router"
)

// postgres serves every test that does not stop or reconfigure its server.
var postgres *pgtest.Server

func TestMain(m *testing.M) {
	var err error
	if postgres, err = pgtest.New(); err != nil {
		log.Fatal(err)
	}
	status := m.Run()
	if err := postgres.Close(); err != nil {
		log.Fatal(err)
	}
	os.Exit(status)
}

// A rig is a serving router and the topology that it was last given.
type rig struct {
	*router.Router
	t        testing.TB
	ctx      context.Context
	addr     string
	topology router.Topology
	shutDown func()
}

func newRig(t testing.TB, config router.Config, primary *pgtest.Server) *rig {
	t.Helper()
	listener := listen(t)
	config.Logger = slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	ctx, cancel := context.WithTimeout(context.Background(), 2*pgtest.Patience)
	serving, stop := context.WithCancel(ctx)
	r := &rig{Router: router.New(config), t: t, ctx: ctx, addr: listener.Addr().String(), shutDown: stop}
	served := inBackground(func() error { return r.Serve(serving, listener) })
	t.Cleanup(func() { cancel(); check(t, <-served) })
	if primary != nil {
		r.publish(primary.Addr())
	}
	return r
}

func listen(t testing.TB) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { listener.Close() })
	return listener
}

func (r *rig) change(edit func(*router.Topology)) {
	edit(&r.topology)
	r.SetTopology(r.topology)
}

// publish starts a new epoch. Sessions get new backends even on the same server.
func (r *rig) publish(addr string) {
	r.change(func(t *router.Topology) {
		*t = router.Topology{Epoch: t.Epoch + 1, Primary: router.Node{Name: "main", Addr: addr}, Standbys: t.Standbys}
	})
}

func (r *rig) withdraw(reason string) {
	r.change(func(t *router.Topology) { t.Primary, t.Draining, t.Reason = router.Node{}, false, reason })
}

func (r *rig) setDraining(on bool) { r.change(func(t *router.Topology) { t.Draining = on }) }

// moves are the two ways in which a session loses its server: after the router
// could ask what it holds, and with no warning.
var moves = map[string]func(*rig){
	"planned": func(r *rig) {
		r.setDraining(true)
		check(r.t, r.WaitDrained(r.ctx))
		r.publish(r.topology.Primary.Addr)
	},
	"sudden": func(r *rig) { r.publish(r.topology.Primary.Addr) },
}

func (r *rig) awaitWaiting(n int) {
	r.t.Helper()
	await(r.t, fmt.Sprint(n, " held clients"), func() bool { return r.Stats().Waiting == n })
}

func (r *rig) url(options string) string {
	host, port, _ := net.SplitHostPort(r.addr)
	return fmt.Sprintf("host=%s port=%s user=postgres dbname=postgres sslmode=disable %s", host, port, options)
}

func (r *rig) dial(options string) (*client, error) {
	conn, err := pgconn.Connect(r.ctx, r.url(options))
	if err == nil {
		r.t.Cleanup(func() { conn.Close(r.ctx) })
	}
	return &client{conn, r}, err
}

func (r *rig) connect(options string) *client {
	r.t.Helper()
	c, err := r.dial(options)
	check(r.t, err)
	return c
}

type client struct {
	*pgconn.PgConn
	rig *rig
}

func (c *client) try(sql string) error {
	_, err := c.Exec(c.rig.ctx, sql).ReadAll()
	return err
}

// start runs sql while the test goes on.
func (c *client) start(sql string) <-chan error {
	return inBackground(func() error { return c.try(sql) })
}

// run returns the first value of the last statement, if it has one.
func (c *client) run(statements ...string) (value string) {
	c.rig.t.Helper()
	for _, sql := range statements {
		results, err := c.Exec(c.rig.ctx, sql).ReadAll()
		if err != nil {
			c.rig.t.Fatalf("%.200s: %v", sql, err)
		}
		if rows := results[len(results)-1].Rows; len(rows) > 0 {
			value = string(rows[0][0])
		}
	}
	return value
}

func (c *client) prepare(name, sql string) {
	c.rig.t.Helper()
	_, err := c.Prepare(c.rig.ctx, name, sql, nil)
	check(c.rig.t, err)
}

func (c *client) execute(name string, arguments ...string) (string, error) {
	var values [][]byte
	for _, argument := range arguments {
		values = append(values, []byte(argument))
	}
	result := c.ExecPrepared(c.rig.ctx, name, values, nil, nil).Read()
	if len(result.Rows) == 0 {
		return "", result.Err
	}
	return string(result.Rows[0][0]), result.Err
}

func query(t testing.TB, server *pgtest.Server, sql string) string {
	t.Helper()
	value, err := server.Query(sql)
	check(t, err)
	return value
}

// awaitBackend waits for c's first backend to match a condition on pg_stat_activity.
func awaitBackend(server *pgtest.Server, c *client, condition string) {
	c.rig.t.Helper()
	sql := fmt.Sprintf("select count(*) from pg_stat_activity where pid = %d and %s", c.PID(), condition)
	await(c.rig.t, condition, func() bool { return query(c.rig.t, server, sql) == "1" })
}

var names atomic.Int64

// unique returns a name that no other test uses on the shared server.
func unique(prefix string) string { return fmt.Sprint(prefix, "_", names.Add(1)) }

func newTable(t testing.TB, server *pgtest.Server) string {
	t.Helper()
	name := unique("numbers")
	query(t, server, "create table "+name+" (n int)")
	return name
}

func standbyOf(t testing.TB, primary *pgtest.Server) *pgtest.Server {
	t.Helper()
	standby, err := primary.NewStandby()
	check(t, err)
	t.Cleanup(func() { check(t, standby.Close()) })
	return standby
}

// ownServer returns a primary that a test may stop. A clone is quicker than initdb.
func ownServer(t testing.TB) *pgtest.Server {
	t.Helper()
	server := standbyOf(t, postgres)
	check(t, server.Promote())
	return server
}

func inBackground(f func() error) <-chan error {
	done := make(chan error, 1)
	go func() { done <- f() }()
	return done
}

func await(t testing.TB, what string, condition func() bool) {
	t.Helper()
	if !pgtest.Eventually(condition) {
		t.Fatalf("gave up waiting for %s", what)
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func wantError(t testing.TB, err error, code, phrase string) {
	t.Helper()
	var got *pgconn.PgError
	if !errors.As(err, &got) || got.Code != code || !strings.Contains(got.Message, phrase) {
		t.Fatalf("got %v, want SQLSTATE %s with %q", err, code, phrase)
	}
}

// pid returns the process id that c was greeted with.
func pid(c *client) string { return fmt.Sprint(c.PID()) }
