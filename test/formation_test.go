package test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"testing"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/lab"
	"github.com/pgbaton/pgbaton/internal/lab/ledger"
)

func TestOneMonitorFormsManyFormationsFromKeepersThatStartedFirst(t *testing.T) {
	c := layOut(t, lab.Spec{Monitors: 1, Nodes: 1})
	single, pair := c.Nodes[0], []*lab.Node{c.addNode("pair"), c.addNode("pair")}
	for _, n := range pair {
		n.With("--dbname", `my "app" db`)
	}
	for _, n := range c.Nodes {
		c.must(n.Start())
		c.await(func() error { return says(n.Log(), "refused") })
	}
	c.mend()

	c.scenario("each has its own states and database", func(c *cluster) {
		states := []fsm.State{c.state(single).Reported, c.state(pair[0]).Reported, c.state(pair[1]).Reported}
		slices.Sort(states)
		c.must(expect(slices.Equal(states, []fsm.State{fsm.Primary, fsm.Secondary, fsm.Single}), "the states are %v", states))
		uri, err := c.FormationURI(c.ctx, "pair")
		c.must(err)
		c.wantSQL(c.Door(uri), "CREATE TABLE theirs (); SELECT current_database()", `my "app" db`)
		c.wantSQL(single, hasTable("theirs"), "f")
	})
	c.scenario("a failover in one leaves the other alone", func(c *cluster) {
		w := c.write()
		old, err := c.Primary(c.ctx, "pair")
		c.must(err, old.KillPostgres())
		c.successor(old)
		w.auditUnnoticed()
	})
	c.scenario("a single node comes back from a crash with its commits", func(c *cluster) {
		w := c.write()
		c.must(single.KillPostgres())
		w.flow()
		w.auditInFlight()
	})
	c.scenario("the ledger finds rows that are removed or doubled", ledgerFindsTampering)
	c.scenario("the ledger finds two nodes that acknowledge at once", ledgerFindsTwoPrimaries)
}

func ledgerFindsTampering(c *cluster) {
	p := c.primary()
	c.sql(p, "DROP TABLE IF EXISTS pgbaton_ledger")
	w := c.write(lab.Route(lab.Directly, p.Door()))
	c.awaitSQL(p, "SELECT count(*) > 4 FROM pgbaton_ledger", "t")
	c.sql(p, "DELETE FROM pgbaton_ledger WHERE id = 1; INSERT INTO pgbaton_ledger SELECT * FROM pgbaton_ledger WHERE id IN (2, 3)")
	v := w.verdict()
	c.must(expect(v.Lost == 1 && v.Duplicated == 2 && v.Stale+v.Overlapping == 0, "the verdict is %+v", v))
}

// The primaries of two formations stand for the two halves of a split brain.
func ledgerFindsTwoPrimaries(c *cluster) {
	other, err := c.Primary(c.ctx, "pair")
	c.must(err)
	ours, theirs := lab.Route("ours", c.primary().Door()), lab.Route("theirs", other.Door())
	c.write(theirs).Stop()
	w := c.write([]ledger.Route{ours, theirs}...)
	w.flow()
	v := w.verdict()
	c.must(expect(v.Overlapping > 0 && v.Stale > 0 && v.Lost == v.Route("theirs").Acknowledged, "the verdict is %+v", v))
}

func TestAFormationGrowsAndShrinksUnderWrites(t *testing.T) {
	c := start(t, lab.Spec{Monitors: 1, Nodes: 1})
	c.forgetEvents()
	w := c.write(c.RouterRoute())
	const waitsFor = `SELECT coalesce(substring(current_setting('synchronous_standby_names') FROM 'ANY (\d+)'), '0')`
	for range 3 {
		c.addNode(lab.DefaultFormation)
		c.mend()
		c.wantSQL(c.primary(), waitsFor, "1")
	}
	for _, count := range []string{"2", "3", "1"} {
		c.ctl("set", "formation", "number-sync-standbys", count)
		c.mend()
		c.wantSQL(c.primary(), waitsFor, count)
		w.flow()
	}

	p, standbys := c.primary(), c.standbys()
	c.refused(c.tryCtl("drop", "node", "--name", p.Name), "primary", "ctl perform switchover")
	c.drop(standbys[0])
	c.crash(standbys[1])
	c.drop(standbys[1])
	c.refused(c.tryCtl("drop", "node", "--name", standbys[2].Name), "ctl set formation number-sync-standbys 0")
	c.ctl("set", "formation", "number-sync-standbys", "0")
	c.drop(standbys[2])

	c.await(func() error { return expect(c.state(p).Reported == fsm.Single, "%s is not single", p.Name) })
	c.awaitSQL(p, "SELECT count(*) FROM pg_replication_slots", "0")
	w.auditUnnoticed()
	c.wantNoFailover()
}

// drop wants the keeper to end, the data to stay, and the node to be listed no more.
func (c *cluster) drop(n *lab.Node) {
	c.t.Helper()
	wasRunning := n.Running()
	c.ctl("drop", "node", "--name", n.Name)
	status, err := n.Wait(c.ctx)
	c.must(err, expect(status == 0 || !wasRunning, "the dropped keeper ended with status %d", status))
	c.wantStopped(n)
	_, err = os.Stat(filepath.Join(n.PGData, "PG_VERSION"))
	c.must(err)
	c.Forget(n.Server)
	c.mend()
	states, err := c.State(c.ctx)
	c.must(err, expect(len(states) == len(c.Nodes), "after dropping %s, the nodes are %v", n.Name, states))
}

func (c *cluster) wantStopped(n *lab.Node) {
	c.t.Helper()
	tasks, err := n.PostgresTasks()
	c.must(err, expect(len(tasks) == 0, "%s still runs %v", n.Name, tasks))
}

func TestRunningAFormation(t *testing.T) {
	c := layOut(t, lab.Spec{Monitors: 1, Nodes: 3})
	routers := embedRouters(c)
	c.mend()
	c.scenario("a router works alone and in a keeper and in a monitor", func(c *cluster) { threeKindsOfRouter(c, routers) })
	c.scenario("an idle session follows a failover", idleSessionFollows)
	c.scenario("past the hold timeout a client is told why", holdTimesOut)
	c.scenario("a switchover works with one standby down", switchOverWithAStandbyDown)
	c.scenario("SIGTERM hands the role over and stops PostgreSQL", func(c *cluster) {
		old, w := c.primary(), c.write()
		c.must(old.Stop(c.ctx))
		c.wantStopped(old)
		c.successor(old)
		w.auditUnnoticed()
		c.wantNoEvent("PrimaryLost")
	})
	c.scenario("SIGHUP reloads and drops nobody", reloadOnHangup)
	c.scenario("a killed monitor comes back with its state and history", monitorRemembers)
	c.scenario("everything comes back from a loss of power", func(c *cluster) {
		w := c.write()
		c.must(c.Monitors[0].Host.Freeze())
		c.crash(c.Nodes...)
		c.must(c.Monitors[0].Crash(c.ctx), c.Router.Kill(c.ctx))
		w.audit()
	})
}

func reloadOnHangup(c *cluster) {
	p, w := c.primary(), c.write()
	c.sql(p, "ALTER SYSTEM SET work_mem = '5MB'")
	for _, server := range []*lab.Server{p.Server, c.Monitors[0].Server, c.Router.Server} {
		c.must(server.Signal(syscall.SIGHUP))

	}
	c.awaitSQL(p, "SHOW work_mem", "5MB")
	c.must(c.Settle(c.ctx))
	w.auditUnnoticed()
	c.wantNoFailover()
}

func monitorRemembers(c *cluster) {
	defer c.set("drain-timeout", "7s", "3s")()
	old, revision := c.primary(), strconv.FormatUint(uint64(c.mark), 10)
	c.switchOverTo(c.standbys()[0])
	primary, history, settings := c.primary(), c.history(), c.ctl("show", "settings")

	c.must(c.Monitors[0].Kill(c.ctx))
	c.mend()
	after := c.history()
	c.must(expect(len(after) >= len(history) && fmt.Sprint(after[:len(history)]) == fmt.Sprint(history), "the history has changed:\n%v\n%v", history, after))
	c.must(says(settings, "7s"), says(c.ctl("show", "settings"), settings))
	c.wantPrimary(primary)
	then, err := c.State(c.ctx, "--at", revision)
	led := slices.ContainsFunc(then, func(s lab.NodeState) bool { return s.Name == old.Name && s.Leads() })
	c.must(err, expect(led, "at revision %s, %s was the primary, not %v", revision, old.Name, then))
}
