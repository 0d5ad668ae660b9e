package lab

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/pgbaton/pgbaton/internal/lab/ledger"
	"github.com/pgbaton/pgbaton/internal/lab/sandbox"
)

// SuperuserURI is the connection string of one node or router.
func SuperuserURI(address string) string {
	return "postgres://postgres@" + address + "/postgres?sslmode=disable"
}

// Door is a way into a database: a connection string, as used from one host.
type Door struct {
	URI string

	lab  *Lab
	from *sandbox.Host
}

// Door is the application's way to a connection string.
func (l *Lab) Door(uri string) Door { return Door{URI: uri, lab: l, from: l.App} }

// Door is the way to the node's PostgreSQL from its own host, which no cut blocks.
func (n *Node) Door() Door {
	// A standby would log each of the writes that it refuses, and a test may have set a timeout for everyone.
	return Door{URI: SuperuserURI(n.Addr()) + "&log_min_messages=log&statement_timeout=0", lab: n.lab, from: n.Host}
}

// Door is the application's way to the router.
func (r *Router) Door() Door { return r.lab.Door(SuperuserURI(r.Addr())) }

// Connect opens a session.
func (d Door) Connect(ctx context.Context) (*pgconn.PgConn, error) {
	config, err := pgconn.ParseConfig(d.URI)
	if err != nil {
		return nil, err
	}
	config.DialFunc, config.LookupFunc = d.from.Dial, d.lab.Resolve
	return pgconn.ConnectConfig(ctx, config)
}

// Query runs SQL in a new session.
func (d Door) Query(ctx context.Context, sql string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	conn, err := d.Connect(ctx)
	if err != nil {
		return "", err
	}
	defer func() { _ = conn.Close(ctx) }()
	return Query(ctx, conn, sql)
}

// Query runs SQL on the node's PostgreSQL.
func (n *Node) Query(ctx context.Context, sql string) (string, error) {
	return n.Door().Query(ctx, sql)
}

// Query returns the first value of the last statement's result, if there is one.
func Query(ctx context.Context, conn *pgconn.PgConn, sql string) (string, error) {
	results, err := conn.Exec(ctx, sql).ReadAll()
	if err != nil {
		return "", fmt.Errorf("%s: %w", sql, err)
	}
	if rows := results[len(results)-1].Rows; len(rows) > 0 {
		return string(rows[0][0]), nil
	}
	return "", nil
}

// The three ways in which an application may write.
const (
	ViaRouter ledger.RouteName = "router"
	ViaURI    ledger.RouteName = "multi-host URI"
	Directly  ledger.RouteName = "every node"
)

// Route has one session for each door.
func Route(name ledger.RouteName, doors ...Door) ledger.Route {
	route := ledger.Route{Name: name}
	for _, door := range doors {
		route.Sessions = append(route.Sessions, door.Connect)
	}
	return route
}

// RouterRoute has two sessions through the router.
func (l *Lab) RouterRoute() ledger.Route { return Route(ViaRouter, l.Router.Door(), l.Router.Door()) }

// AllRoutes writes to the default formation in all three ways.
func (l *Lab) AllRoutes(ctx context.Context) ([]ledger.Route, error) {
	uri, err := l.FormationURI(ctx, DefaultFormation)
	var direct []Door
	for _, n := range l.NodesOf(DefaultFormation) {
		direct = append(direct, n.Door())
	}
	return []ledger.Route{l.RouterRoute(), Route(ViaURI, l.Door(uri)), Route(Directly, direct...)}, err
}
