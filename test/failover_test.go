package test

import (
	"fmt"
	"testing"

	"github.com/pgbaton/pgbaton/internal/lab"
	"github.com/pgbaton/pgbaton/internal/lab/ledger"
	"github.com/pgbaton/pgbaton/internal/lab/sandbox"
)

var (
	threeNodes    = lab.Spec{Options: isolated, Monitors: 1, Nodes: 3}
	twoNodes      = lab.Spec{Options: isolated, Monitors: 1, Nodes: 2}
	threeMonitors = lab.Spec{Options: isolated, Monitors: 3, Nodes: 3}
)

func TestCoreThreeNodes(t *testing.T) {
	c := start(t, threeNodes)
	c.scenario("ten switchovers cause no error", tenSwitchovers.play)
	c.scenario("a killed primary fails only work in flight", killedPostgres.play)
	c.scenario("a frozen primary is replaced and acknowledges nothing when thawed", frozenPrimary.play)
	c.scenario("an unplugged primary is replaced and rejoins", unpluggedPrimary.play)
	c.scenario("a standby dies unnoticed", deadStandby.play)
	c.scenario("the monitor dies and returns unnoticed", deadMonitors.play)
	c.scenario("an operator fails over", func(c *cluster) {
		old, w := c.primary(), c.write()
		c.ctl("perform", "failover")
		c.successor(old)
		w.auditInFlight()
	})
}

func TestCoreTwoNodes(t *testing.T) {
	c := start(t, twoNodes)
	c.scenario("a switchover causes no error", func(c *cluster) {
		w := c.write()
		c.switchOverTo(c.standbys()[0])
		w.auditUnnoticed()
	})
	c.scenario("a killed primary fails only work in flight", killedPostgres.play)
	c.scenario("a frozen primary is replaced", frozenPrimary.play)
	c.scenario("an unplugged primary is replaced", unpluggedPrimary.play)
	c.scenario("a primary cut from its standby goes on alone and is then not replaced", goOnAlone)
	c.scenario("a statement timeout of 1 ms stops neither failover nor rewind", tinyStatementTimeout)
}

func goOnAlone(c *cluster) {
	p, a, w := c.primary(), c.standbys()[0], c.write()
	c.must(p.Host.CutFrom(a.Host))
	c.awaitEvent("QuorumRequested", "alone")
	w.flow()
	c.wantNoFailover()
	c.crash(p)
	c.awaitFinding(p.Name, "--allow-data-loss")
	c.throughout(pastUnhealthyAfter, func() error { return c.answers(a, inRecovery, "t") })
	w.audit()
}

func tinyStatementTimeout(c *cluster) {
	for _, n := range c.Nodes {
		defer c.configure(n, "statement_timeout", "1ms")()
	}
	old := c.primary()
	c.sql(old, "ALTER ROLE postgres SET statement_timeout = '1ms'")
	rewindAfterFailover(c)
	c.sql(c.successor(old), "ALTER ROLE postgres RESET statement_timeout")
}

func TestWithoutASynchronousStandby(t *testing.T) {
	c := withoutQuorum(layOut(t, threeNodes))
	c.mend()
	c.scenario("a failover is refused unless it is forced", func(c *cluster) {
		p, w := c.primary(), c.write()
		c.crash(p)
		c.awaitFinding(p.Name, "--allow-data-loss")
		c.refused(c.tryCtl("perform", "failover"), p.Name, "--allow-data-loss")
		c.wantNoEvent("BatonGranted")
		w.audit()
	})
	c.scenario("a switchover loses nothing", func(c *cluster) {
		w := c.write()
		c.ctl("perform", "switchover")
		w.auditUnnoticed()
	})
	c.scenario("under max-data-loss the old primary stops before the new one writes", toleratedLoss.play)
	c.scenario("in a forced failover the old primary stops before the new one writes", forcedFailover.play)
	c.scenario("a fence command spares the wait for the demote timeout", fenceByCommand)
}

func fenceByCommand(c *cluster) {
	monitor := c.Monitors[0]
	monitor.With("--fence-command", fmt.Sprintf(`'%s' stop -m immediate -D '%s'/"$PGBATON_FENCE_NODE"/pgdata`, c.PGProgram("pg_ctl"), c.Dir))
	c.must(monitor.Stop(c.ctx))
	c.mend()
	defer c.set("demote-timeout", "1h", "5s")()
	defer c.set("max-data-loss", "16MB", "0")()
	c.mend()
	giveUpPrimary(c, "fence command", func(*lab.Node) {})
}

func TestPartialFaultsMoveNothing(t *testing.T) {
	c := start(t, threeNodes)
	for _, fault := range []struct {
		name   string
		strike func(c *cluster, p, a *lab.Node) error
	}{
		{"the primary is cut from one standby", func(_ *cluster, p, a *lab.Node) error { return p.Host.CutFrom(a.Host) }},
		{"the primary is cut from the monitor", func(c *cluster, p, _ *lab.Node) error { return p.Host.CutFrom(c.Monitors[0].Host) }},
		{"the primary cannot hear the monitor", func(c *cluster, p, _ *lab.Node) error { return c.Monitors[0].Host.Mute(p.Host) }},
		{"the keeper of the primary is killed", func(c *cluster, p, _ *lab.Node) error { return p.Kill(c.ctx) }},
	} {
		c.scenario(fault.name, func(c *cluster) {
			p, a, _ := c.roles()
			const startedAt = "SELECT pg_postmaster_start_time()"
			before := c.sql(p, startedAt)
			harmless(pastDemoteTimeout, func(c *cluster) error { return fault.strike(c, p, a) })(c)
			c.wantSQL(p, startedAt, before)
		})
	}
}

func TestAPrimaryThatAnswersButCannotCommit(t *testing.T) {
	c := start(t, lab.Spec{Options: sandbox.Options{Isolated: true, Stallable: true}, Monitors: 1, Nodes: 3})
	c.scenario("is replaced when it is cut from its standbys", func(c *cluster) {
		_, a, b := c.roles()
		outlast(c, func(p *lab.Node) error { return p.Host.CutFrom(a.Host, b.Host) })
		c.awaitEvent("PrimaryLost", "cut off")
	})
	c.scenario("is replaced when its disk stalls", func(c *cluster) {
		undo := c.set("stall-after", "3s", "30s")
		outlast(c, func(p *lab.Node) error {
			c.must(p.Host.StallDisk())
			return c.answers(p, "SELECT 1", "1")
		})
		c.awaitEvent("PrimaryLost", "stalled")
		undo()
	})
	c.scenario("raises an alarm when no standby is left", func(c *cluster) {
		_, a, b := c.roles()
		w := c.write()
		c.crash(a, b)
		c.awaitFinding("commits are waiting", a.Name, b.Name, "number-sync-standbys")
		w.audit()
		c.wantNoFailover()
	})
}

func outlast(c *cluster, strike func(primary *lab.Node) error) ledger.Tally {
	old, w := c.primary(), c.write()
	c.must(strike(old))
	c.successor(old)
	w.flow(lab.ViaRouter)
	return w.auditInFlight()
}
