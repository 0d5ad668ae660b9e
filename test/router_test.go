package test

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/pgbaton/pgbaton/internal/lab"
	"github.com/pgbaton/pgbaton/internal/lab/ledger"
)

// embedRouters gives the monitor and the first keeper a router, and returns the addresses of all three.
func embedRouters(c *cluster) []string {
	addresses := []string{c.Router.Addr()}
	for _, server := range []*lab.Server{c.Monitors[0].Server, c.Nodes[0].Server} {
		address := net.JoinHostPort(server.Host.IP, c.sparePort())
		server.With("--router", address, "--auth", "trust")
		addresses = append(addresses, address)
	}
	return addresses
}

func (c *cluster) sparePort() string {
	c.t.Helper()
	port, err := c.Port()
	c.must(err)
	return strconv.Itoa(port)
}

func threeKindsOfRouter(c *cluster, addresses []string) {
	var routes []ledger.Route
	for _, address := range addresses {
		routes = append(routes, lab.Route(ledger.RouteName(address), c.Door(c.routerURI(address))))
	}
	w := c.write(routes...)
	for _, n := range []*lab.Node{c.Nodes[0], c.Nodes[1], c.Nodes[0]} {
		c.switchOverTo(n)
		w.flow()
	}
	verdict := w.verdict()
	c.must(verdict.Err())
	for _, tally := range verdict.Routes {
		c.must(expect(tally.Failed == 0, "the router at %s gave errors %v", tally.Route, tally.Failures))
	}
}

// routerURI is the connection string that ctl prints for a router.
func (c *cluster) routerURI(address string) (uri string) {
	c.t.Helper()
	c.await(func() error {
		rows, err := c.URIs(c.ctx)
		at := slices.IndexFunc(rows, func(row lab.URI) bool { return row.Type == "router" && strings.Contains(row.URI, address) })
		if at >= 0 {
			uri = rows[at].URI
		}
		return errors.Join(err, expect(at >= 0, "no router at %s among %v", address, rows))
	})
	return uri
}

func idleSessionFollows(c *cluster) {
	old, idle := c.primary(), session{c.connect(c.Router.Door())}
	c.wantSQL(idle, whichPort, strconv.Itoa(old.Port))
	c.must(old.KillPostgres())
	successor := c.successor(old)
	c.mend() // The old primary answers again, as a standby.
	c.wantSQL(idle, "CREATE TABLE from_idle (); "+whichPort, strconv.Itoa(successor.Port))
}

func holdTimesOut(c *cluster) {
	impatient, err := c.AddRouter(lab.DefaultFormation)
	c.must(err)
	impatient.With("--hold-timeout", "500ms")
	c.must(impatient.Start())
	c.awaitSQL(impatient.Door(), inRecovery, "f")
	p, a, b := c.roles()
	c.crash(a, b)
	c.must(p.KillPostgres())
	c.awaitEvent("PrimaryLost")
	patient := c.meanwhile(c.Router.Door(), "CREATE TABLE held ()")
	c.await(func() error {
		_, err := impatient.Door().Query(c.ctx, "CREATE TABLE given_up ()")
		return says(fmt.Sprint(err), "primary", "500ms")
	})
	c.must(c.Revive())
	c.must(patient())
	c.wantSQL(c.primary(), hasTable("given_up"), "f")
	c.must(impatient.Stop(c.ctx))
	c.Forget(impatient.Server)
}

func TestCoreTheFormationURIFindsThePrimary(t *testing.T) {
	c := layOut(t, threeNodes)
	for _, n := range c.Nodes {
		n.With("--hostname", n.Name)
	}
	c.mend()
	uri, err := c.FormationURI(c.ctx, lab.DefaultFormation)
	c.must(err)
	// Drivers try the hosts in order, so only a fault of the first is in their way.
	first := slices.MinFunc(c.Nodes, func(a, b *lab.Node) int { return strings.Index(uri, a.Name) - strings.Index(uri, b.Name) })
	c.switchOverTo(first)

	c.scenario("in a healthy formation", func(c *cluster) { c.wantWriteOn(first, uri) })
	c.scenario("after a failover from a host that is silent", func(c *cluster) {
		c.must(first.Host.Unplug())
		c.wantWriteOn(c.successor(first), uri)
	})
	c.scenario("past a standby", func(c *cluster) { c.wantWriteOn(c.primary(), uri) })
	c.scenario("past a name that no longer resolves", func(c *cluster) {
		w := c.write()
		c.must(first.Host.SetResolvable(false))
		c.wantWriteOn(c.primary(), uri)
		c.must(first.Host.SetResolvable(true))
		w.auditUnnoticed()
	})
}

// wantWriteOn writes with psql and with pgx.
func (c *cluster) wantWriteOn(n *lab.Node, uri string) {
	c.t.Helper()
	const write = "CREATE TEMPORARY TABLE probe (); " + whichPort
	port := c.succeeded(c.run(c.App, c.PGProgram("psql"), "--no-psqlrc", "--quiet", "--tuples-only", "--command", write, uri))
	c.must(expect(port == strconv.Itoa(n.Port), "psql wrote on port %s, want %d", port, n.Port))
	c.wantSQL(c.Door(uri), write, strconv.Itoa(n.Port))
}
