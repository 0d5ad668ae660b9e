// Package ledger writes numbered rows, remembers what it was told of each, and
// judges that history against the rows that remain. It sees only what any
// client of PostgreSQL would, and must never send a write twice.
package ledger

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// Connector opens a session.
type Connector func(context.Context) (*pgconn.PgConn, error)

// RouteName names a way to the database.
type RouteName string

// Route is a way to the database. Each of its sessions writes one row after another.
type Route struct {
	Name     RouteName
	Sessions []Connector
}

// Ledger is a set of running writers and their history.
type Ledger struct {
	run     int64 // tells this ledger's rows from those of others
	routes  []Route
	stop    context.CancelFunc
	writers sync.WaitGroup

	mu      sync.Mutex
	history history
	lastID  writeID
	// newest is the write that was acknowledged last, and newestOn the start of that of each route.
	newest   writeID
	newestOn map[RouteName]time.Time
}

// No key is unique, so that a write that is applied twice shows.
const schema = `CREATE TABLE IF NOT EXISTS pgbaton_ledger (run bigint, id bigint);
	CREATE INDEX IF NOT EXISTS pgbaton_ledger_id ON pgbaton_ledger (run, id)`

// Start makes the table through the first route, and starts the writers. The caller must Stop them.
func Start(ctx context.Context, routes ...Route) (*Ledger, error) {
	if _, err := query(ctx, routes[0].Sessions[0], schema); err != nil {
		return nil, fmt.Errorf("making the ledger's table: %w", err)
	}
	l := &Ledger{run: rand.Int64(), routes: routes, newestOn: map[RouteName]time.Time{}, history: history{began: time.Now()}}
	ctx, l.stop = context.WithCancel(ctx)
	for _, route := range routes {
		for _, connect := range route.Sessions {
			l.writers.Go(func() { (&session{ledger: l, route: route.Name, connect: connect}).run(ctx) })
		}
	}
	return l, nil
}

// WritingSince fails unless each of the routes, by default all, has acknowledged a write that began after a moment.
func (l *Ledger) WritingSince(moment time.Time, routes ...RouteName) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, route := range l.routes {
		if (len(routes) == 0 || slices.Contains(routes, route.Name)) && !l.newestOn[route.Name].After(moment) {
			return fmt.Errorf("no write by way of %s is acknowledged", route.Name)
		}
	}
	return nil
}

// Tally counts what a route has done since a moment.
func (l *Ledger) Tally(route RouteName, since time.Time) Tally {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.history.tally(route, since, time.Now())
}

// Stop ends the writers. A write that is under way counts as neither acknowledged nor failed.
func (l *Ledger) Stop() {
	l.mu.Lock()
	if l.history.ended.IsZero() {
		l.history.ended = time.Now()
	}
	l.mu.Unlock()
	l.stop()
	l.writers.Wait()
}

// Audit stops the writers, reads the rows from the primary, and judges the history.
func (l *Ledger) Audit(ctx context.Context, primary Connector) (Verdict, error) {
	l.Stop()
	rows, err := query(ctx, primary, fmt.Sprintf("SELECT id FROM pgbaton_ledger WHERE run = %d", l.run))
	if err != nil {
		return Verdict{}, fmt.Errorf("reading the ledger back: %w", err)
	}
	copies := map[writeID]int{}
	for _, row := range rows {
		id, parseErr := strconv.ParseInt(string(row[0]), 10, 64)
		err = errors.Join(err, parseErr)
		copies[writeID(id)]++
	}
	verdict := l.history.judge(copies)
	for _, route := range l.routes {
		verdict.Routes = append(verdict.Routes, l.history.tally(route.Name, l.history.began, l.history.ended))
	}
	return verdict, err
}

func query(ctx context.Context, connect Connector, sql string) ([][][]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	conn, err := connect(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close(ctx) }()
	results, err := conn.Exec(ctx, sql).ReadAll()
	if err != nil {
		return nil, err
	}
	return results[0].Rows, nil
}

// begin numbers a write, and names the newest one that it has to see.
func (l *Ledger) begin(route RouteName) write {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lastID++
	return write{id: l.lastID, route: route, follows: l.newest, began: time.Now()}
}

func (l *Ledger) record(w write) {
	l.mu.Lock()
	defer l.mu.Unlock()
	w.ended = time.Now() // under the lock, so that the history is in order
	l.history.writes = append(l.history.writes, w)
	if w.acknowledged() {
		l.newest = w.id
		if w.began.After(l.newestOn[w.route]) {
			l.newestOn[w.route] = w.began
		}
	}
}
