package test

import (
	"time"

	"github.com/pgbaton/pgbaton/internal/lab"
	"github.com/pgbaton/pgbaton/internal/lab/ledger"
)

// An ordeal is a fault under writers. It checks the outcome, and returns what
// the router's clients saw. Tests run each once, and the benchmark times them.
type ordeal func(*cluster) ledger.Tally

func (o ordeal) play(c *cluster) { o(c) }

// How long to watch for a reaction that must not come, at the default settings.
const (
	pastUnhealthyAfter = 2 * time.Second
	pastDemoteTimeout  = 6 * time.Second
)

var tenSwitchovers ordeal = func(c *cluster) ledger.Tally {
	w := c.write()
	for range 10 {
		old := c.primary()
		c.ctl("perform", "switchover")
		c.must(expect(c.primary() != old, "%s is still the primary", old.Name))
		w.flow()
	}
	c.wantNoEvent("PrimaryLost")
	return w.auditUnnoticed()
}

// losePrimary wants writes to resume on another node while the fault lasts, and the old primary to rejoin after it.
func losePrimary(strike func(*cluster, *lab.Node) error) ordeal {
	return func(c *cluster) ledger.Tally {
		old, w := c.primary(), c.write()
		c.must(strike(c, old))
		w.flow(lab.ViaRouter, lab.Directly)
		c.successor(old)
		tally := w.auditInFlight()
		c.wantSQL(old, inRecovery, "t")
		return tally
	}
}

var (
	killedPostgres   = losePrimary(func(_ *cluster, p *lab.Node) error { return p.KillPostgres() })
	frozenPrimary    = losePrimary(func(_ *cluster, p *lab.Node) error { return p.Host.Freeze() })
	unpluggedPrimary = losePrimary(func(_ *cluster, p *lab.Node) error { return p.Host.Unplug() })
)

var lostLeaderAndPrimary ordeal = func(c *cluster) ledger.Tally {
	leader := c.leader()
	return losePrimary(func(c *cluster, p *lab.Node) error {
		c.must(leader.Host.Unplug(), p.Vanish(c.ctx))
		return leader.Crash(c.ctx)
	})(c)
}

// harmless wants a fault, and its end, to cause no error and no failover.
func harmless(span time.Duration, strike func(*cluster) error) ordeal {
	return func(c *cluster) ledger.Tally {
		w := c.write()
		c.must(strike(c))
		w.flowFor(span)
		tally := w.auditUnnoticed()
		c.wantNoFailover()
		return tally
	}
}

var (
	deadStandby  = harmless(pastUnhealthyAfter, func(c *cluster) error { return c.standbys()[0].Crash(c.ctx) })
	lostLeader   = harmless(pastUnhealthyAfter, func(c *cluster) error { return c.leader().Vanish(c.ctx) })
	deadMonitors = harmless(pastDemoteTimeout, func(c *cluster) error {
		for _, m := range c.Monitors {
			c.must(m.Crash(c.ctx))
		}
		return nil
	})
)

// withoutQuorum is a cluster whose primary waits for no standby.
func withoutQuorum(c *cluster) *cluster {
	for _, n := range c.Nodes {
		n.With("--replication-quorum=false")
	}
	return c
}

// giveUpPrimary cuts off a primary that goes on acknowledging its own host's writes. Those may be lost.
func giveUpPrimary(c *cluster, fence string, allow func(old *lab.Node)) ledger.Tally {
	old, w := c.primary(), c.write()
	c.must(old.Host.Unplug())
	allow(old)
	w.flow(lab.ViaRouter)
	if value, _ := old.Query(c.ctx, inRecovery); value == "f" {
		c.t.Fatalf("%s is still writable, and so is its successor", old.Name)
	}
	c.successor(old)
	c.awaitEvent("PrimaryFenced", fence)
	verdict := w.verdict()
	c.must(expect(verdict.Overlapping+verdict.Duplicated+verdict.Misreported == 0, "%v", verdict.Err()))
	return verdict.Route(lab.ViaRouter)
}

var forcedFailover ordeal = func(c *cluster) ledger.Tally {
	return giveUpPrimary(c, "demote timeout", func(old *lab.Node) {
		c.awaitFinding(old.Name, "--allow-data-loss")
		result := c.tryCtl("perform", "failover", "--allow-data-loss")
		c.succeeded(result)
		c.must(says(result.Stderr, "may be lost"))
	})
}

var toleratedLoss ordeal = func(c *cluster) ledger.Tally {
	defer c.set("max-data-loss", "16MB", "0")()
	c.mend()
	return giveUpPrimary(c, "demote timeout", func(*lab.Node) {})
}
