package test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/pgbaton/pgbaton/internal/lab"
)

func TestCoreThreeMonitors(t *testing.T) {
	c := start(t, threeMonitors)
	c.scenario("any address works for ctl", func(c *cluster) {
		for _, m := range c.Monitors {
			c.ctl("set", "formation", "drain-timeout", "3s", "--monitor", m.Addr())
			c.must(says(c.ctl("show", "state", "--monitor", m.Addr()), c.primary().Name+" is the primary"))
		}
	})
	c.scenario("the leader vanishes unnoticed", lostLeader.play)
	c.scenario("the leader and the primary vanish together", lostLeaderAndPrimary.play)
	c.scenario("all monitors die unnoticed", deadMonitors.play)
	c.scenario("every member is replaced and failover still works", func(c *cluster) {
		w := c.write(c.RouterRoute())
		for _, m := range c.Monitors {
			c.replace(m)
		}
		w.auditUnnoticed()
		c.wantNoFailover()
		killedPostgres(c) // The keepers and the router were given none of today's addresses.
	})
}

func (c *cluster) replace(old *lab.Monitor) {
	c.t.Helper()
	c.must(old.Vanish(c.ctx))
	c.Forget(old.Server)
	c.leader()
	c.ctl("drop", "monitor", "--address", old.Addr())
	_, err := c.AddMonitor()
	c.must(err)
	c.mend()
	members, err := c.Members(c.ctx)
	c.must(err, expect(len(members) == len(c.Monitors), "after replacing %s, the members are %v", old.Name, members))
}

func TestFiveMonitorsDecideWithoutTwoAndNotWithoutThree(t *testing.T) {
	c := start(t, lab.Spec{Monitors: 5, Nodes: 2})
	w := c.write()
	for range 2 {
		c.must(c.leader().Crash(c.ctx))
	}
	c.leader()
	c.ctl("wait")
	c.ctl("perform", "switchover")
	c.ctl("wait")
	c.must(c.leader().Crash(c.ctx))
	c.refused(c.tryCtl("perform", "switchover"), "leader")
	w.flow()
	w.auditUnnoticed()
}

func TestAMonitorThatHasLostItsLog(t *testing.T) {
	c := start(t, lab.Spec{Monitors: 1, Nodes: 3})
	c.scenario("learns of a later promotion when it is restored", func(c *cluster) {
		backup := c.backUp("first.backup")
		c.switchOverTo(c.standbys()[0])
		undoesNothing(c, func() { c.restore(backup) })
	})
	c.scenario("learns the formation when it starts empty", func(c *cluster) { undoesNothing(c, c.wipeMonitor) })
	c.scenario("decides nothing until the keepers that know better are heard", restoredAmongTheIgnorant)
}

func undoesNothing(c *cluster, loseLog func()) {
	primary, w := c.primary(), c.write()
	loseLog()
	c.mend()
	c.wantPrimary(primary)
	w.auditUnnoticed()
	killedPostgres(c)
}

// The backup and the one keeper that is up both take that keeper for the primary.
func restoredAmongTheIgnorant(c *cluster) {
	old, a, b := c.roles()
	backup, w := c.backUp("second.backup"), c.write()
	c.crash(old)
	c.successor(old)
	w.flow()
	c.must(c.Monitors[0].Host.Freeze())
	c.crash(a, b)
	c.restore(backup)
	c.must(c.Monitors[0].Start(), old.Start())
	c.awaitFinding(a.Name, b.Name, "ctl recover formation")
	c.throughout(pastUnhealthyAfter, func() error {
		value, _ := old.Query(c.ctx, inRecovery)
		return expect(value != "f", "%s is writable again", old.Name)
	})
	w.audit()
}

func (c *cluster) backUp(name string) string {
	c.t.Helper()
	path := filepath.Join(c.App.Dir, name)
	c.ctl("backup", "monitor", "--file", path)
	return path
}

func (c *cluster) wipeMonitor() {
	c.t.Helper()
	c.must(c.Monitors[0].Kill(c.ctx), os.RemoveAll(c.Monitors[0].DataDir))
}

func (c *cluster) restore(backup string) {
	c.t.Helper()
	c.wipeMonitor()
	c.succeeded(c.run(c.Monitors[0].Host, c.Program("monitor"), "restore", "--data-dir", c.Monitors[0].DataDir, "--file", backup))
}
