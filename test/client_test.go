package test

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgbaton/pgbaton/internal/lab"
	"github.com/pgbaton/pgbaton/internal/lab/ledger"
	"github.com/pgbaton/pgbaton/internal/lab/sandbox"
)

// A querier is a node or a door.
type querier interface {
	Query(ctx context.Context, sql string) (string, error)
}

// sql runs each statement in a session of its own, and returns the last one's value.
func (c *cluster) sql(on querier, statements ...string) (value string) {
	c.t.Helper()
	for _, statement := range statements {
		var err error
		value, err = on.Query(c.ctx, statement)
		c.must(err)
	}
	return value
}

func (c *cluster) wantSQL(on querier, sql, want string) {
	c.t.Helper()
	c.must(c.answers(on, sql, want))
}

func (c *cluster) awaitSQL(on querier, sql, want string) {
	c.t.Helper()
	c.await(func() error { return c.answers(on, sql, want) })
}

func (c *cluster) answers(on querier, sql, want string) error {
	got, err := on.Query(c.ctx, sql)
	return errors.Join(err, expect(got == want, "%s: got %q, want %q", sql, got, want))
}

// configure sets a parameter on one node, until the function that it returns is called.
func (c *cluster) configure(n *lab.Node, name, value string) (undo func()) {
	c.t.Helper()
	c.sql(n, fmt.Sprintf("ALTER SYSTEM SET %s = $$%s$$", name, value), "SELECT pg_reload_conf()")
	return func() {
		if !c.t.Failed() {
			c.sql(n, "ALTER SYSTEM RESET "+name, "SELECT pg_reload_conf()")
		}
	}
}

func (c *cluster) connect(door lab.Door) *pgconn.PgConn {
	c.t.Helper()
	conn, err := door.Connect(c.ctx)
	c.must(err)
	c.t.Cleanup(func() { _ = conn.Conn().Close() })
	return conn
}

// A session is a querier that keeps one connection.
type session struct{ *pgconn.PgConn }

func (s session) Query(ctx context.Context, sql string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, lab.Patience)
	defer cancel()
	return lab.Query(ctx, s.PgConn, sql)
}

// meanwhile runs SQL in the background, and returns what waits for its error.
func (c *cluster) meanwhile(on querier, sql string) (outcome func() error) {
	var err error
	done := make(chan struct{})
	go func() { defer close(done); _, err = on.Query(c.ctx, sql) }()
	c.t.Cleanup(func() { <-done })
	return func() error { <-done; return err }
}

const (
	inRecovery    = "SELECT pg_is_in_recovery()"
	whichPort     = "SHOW port"
	commitIsStuck = "SELECT count(*) > 0 FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
)

func hasTable(name string) string { return fmt.Sprintf("SELECT to_regclass('%s') IS NOT NULL", name) }

// task waits for a process of the node with a word in its title.
func (c *cluster) task(n *lab.Node, title string) (found sandbox.Task) {
	c.t.Helper()
	c.await(func() error {
		tasks, err := n.Host.Tasks()
		at := slices.IndexFunc(tasks, func(task sandbox.Task) bool { return strings.Contains(task.Title, title) })
		if at >= 0 {
			found = tasks[at]
		}
		return errors.Join(err, expect(at >= 0, "%s runs no %q", n.Name, title))
	})
	return found
}

func (c *cluster) alive(n *lab.Node, task sandbox.Task) bool {
	c.t.Helper()
	tasks, err := n.Host.Tasks()
	c.must(err)
	return slices.ContainsFunc(tasks, func(other sandbox.Task) bool { return other.PID == task.PID })
}

// copiesAside lists the data directories that clones have replaced.
func (c *cluster) copiesAside(n *lab.Node) []string {
	c.t.Helper()
	found, err := filepath.Glob(c.Inside(n.PGData) + ".old-*/PG_VERSION")
	c.must(err)
	return found
}

// writes are a ledger's writers, whose errors fail a test.
type writes struct {
	*ledger.Ledger
	c *cluster
}

// write starts writers, by default of all three kinds, and waits for their first acknowledgements.
func (c *cluster) write(routes ...ledger.Route) writes {
	c.t.Helper()
	var err error
	if len(routes) == 0 {
		routes, err = c.AllRoutes(c.ctx)
		c.must(err)
	}
	w := writes{c: c}
	w.Ledger, err = ledger.Start(c.ctx, routes...)
	c.must(err)
	c.t.Cleanup(w.Stop)
	w.flow()
	return w
}

// flow waits until the routes, by default all, acknowledge new writes.
func (w writes) flow(routes ...ledger.RouteName) {
	w.c.t.Helper()
	w.flowFor(0, routes...)
}

// flowFor waits for writes that begin a span from now.
func (w writes) flowFor(span time.Duration, routes ...ledger.RouteName) {
	w.c.t.Helper()
	moment := time.Now().Add(span)
	w.c.await(func() error { return w.WritingSince(moment, routes...) })
}

// verdict mends the cluster under the writers, and judges their history.
func (w writes) verdict() ledger.Verdict {
	w.c.t.Helper()
	w.c.mend()
	w.flow()
	verdict, err := w.Audit(w.c.ctx, w.c.primary().Door().Connect)
	w.c.must(err)
	return verdict
}

// audit fails on any broken promise, and returns what the router's clients saw.
func (w writes) audit() ledger.Tally {
	w.c.t.Helper()
	verdict := w.verdict()
	w.c.must(verdict.Err())
	return verdict.Route(lab.ViaRouter)
}

// auditUnnoticed also fails if a client of the router got any error.
func (w writes) auditUnnoticed() ledger.Tally {
	w.c.t.Helper()
	return w.auditFailures(0)
}

// auditInFlight lets each of the router's clients fail once.
func (w writes) auditInFlight() ledger.Tally {
	w.c.t.Helper()
	return w.auditFailures(len(w.c.RouterRoute().Sessions))
}

func (w writes) auditFailures(most int) ledger.Tally {
	w.c.t.Helper()
	tally := w.audit()
	w.c.must(expect(tally.Failed <= most, "the router's clients saw errors %v, want at most %d", tally.Failures, most))
	return tally
}
