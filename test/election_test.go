package test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/lab"
	"github.com/pgbaton/pgbaton/internal/lab/sandbox"
)

func TestCoreElections(t *testing.T) {
	c := start(t, threeNodes)
	c.scenario("the longer WAL wins after every node has restarted", longerWALWins)
	c.scenario("a lagging standby with the higher priority fetches WAL and leads", laggardFetchesWAL)
	c.scenario("a standby reports only after its WAL receiver has exited", slowDetach)
	c.scenario("a candidate in crash recovery is promoted when ready", candidateStillRecovering)
}

func TestNoCommitIsLostOrShownEarly(t *testing.T) {
	c := start(t, threeNodes)
	c.scenario("a stale standby is not promoted alone", func(c *cluster) {
		w := c.write()
		strand(c)
		w.audit()
		c.wantSQL(c.primary(), hasTable("stranded"), "t")
	})
	c.scenario("a commit that no standby holds stays unseen after a restart", unreplicatedCommit)
	c.scenario("a standby in maintenance hides no commit", maintenanceThenCrash)
	c.scenario("an operator can accept the loss and is told of it first", func(c *cluster) {
		stale := strand(c)
		result := c.tryCtl("perform", "failover", "--allow-data-loss")
		c.succeeded(result)
		c.must(says(result.Stderr, "WARNING", "may be lost"))
		c.wantPrimary(stale)
		c.sql(c.Router.Door(), "CREATE TABLE after_the_loss ()")
		c.mend()
		for _, n := range c.Nodes {
			c.awaitSQL(n, hasTable("after_the_loss"), "t")
			c.wantSQL(n, hasTable("stranded"), "f")
		}
	})
}

// strand leaves only a standby up that lacks the table "stranded", and checks that it is not promoted.
func strand(c *cluster) (stale *lab.Node) {
	p, a, b := c.roles()
	c.sql(p, "DROP TABLE IF EXISTS stranded")
	c.awaitSQL(b, hasTable("stranded"), "f")
	c.crash(b)
	c.sql(p, "CREATE TABLE stranded ()")
	c.crash(p, a)
	c.must(b.Start())
	c.awaitSQL(b, inRecovery, "t")
	c.awaitFinding(p.Name, a.Name, "ctl perform failover --allow-data-loss")
	c.refused(c.tryCtl("perform", "failover"), "--allow-data-loss")
	c.throughout(pastUnhealthyAfter, func() error { return c.answers(b, inRecovery, "t") })
	c.wantNoEvent("BatonGranted")
	return b
}

func longerWALWins(c *cluster) {
	p, a, b := c.roles()
	// Both standbys end in one segment, so after a restart their receive positions are the same.
	c.sql(p, "SELECT pg_switch_wal()", "CREATE TABLE on_both ()")
	c.awaitSQL(a, hasTable("on_both"), "t")
	c.crash(a)
	c.sql(p, "CREATE TABLE on_one ()")
	c.crash(p, b)
	c.must(a.Start(), b.Start())
	c.wantSQL(c.successor(p), hasTable("on_one"), "t")
}

func laggardFetchesWAL(c *cluster) {
	p, a, b := c.roles()
	defer c.setPriority(b, "90")()
	w := c.write()
	c.must(p.Host.CutFrom(b.Host))
	c.sql(p, "CREATE TABLE fetched AS SELECT generate_series(1, 10000)")
	c.crash(p)
	c.successor(p)
	c.wantPrimary(b)
	c.awaitEvent("CandidateChosen", "fetches WAL from "+a.Name)
	c.wantSQL(b, "SELECT count(*) FROM fetched", "10000")
	w.audit()
}

func slowDetach(c *cluster) {
	p, a, _ := c.roles()
	w := c.write()
	receiver := c.task(a, "walreceiver")
	c.must(a.Host.Signal(syscall.SIGSTOP, receiver), p.Host.Freeze())
	c.awaitEvent("StateAssigned", a.Name, "-> "+string(fsm.ReportLSN))
	c.throughout(time.Second, func() error {
		reported := len(c.events("StateReported", a.Name+" reports "+string(fsm.ReportLSN))) > 0
		return expect(!reported || !c.alive(a, receiver), "%s has reported, and its WAL receiver lives", a.Name)
	})
	c.must(a.Host.Thaw())
	c.successor(p)
	w.audit()
}

func candidateStillRecovering(c *cluster) {
	p, a, b := c.roles()
	defer c.setPriority(b, "0")()
	w := c.write()
	resume := restartAndHoldRecovery(c, a)
	c.crash(p)
	c.awaitUnhealthy(p)
	c.throughout(pastUnhealthyAfter, func() error { return c.answers(b, inRecovery, "t") })
	resume()
	c.successor(p)
	c.wantPrimary(a)
	w.audit()
}

// restartAndHoldRecovery feeds a file that recovery reads before any WAL through a pipe.
func restartAndHoldRecovery(c *cluster, n *lab.Node) (resume func()) {
	c.crash(n)
	file := filepath.Join(n.PGData, "pg_logical", "replorigin_checkpoint")
	content, err := os.ReadFile(file)
	c.must(err, os.Remove(file))
	c.makePipe(n, file)
	c.must(n.Start())
	var pipe *os.File
	c.await(func() error { pipe, err = os.OpenFile(file, os.O_WRONLY|syscall.O_NONBLOCK, 0); return err })
	c.must(os.Remove(file), c.WriteFile(file, content, 0o600))
	return func() {
		_, err := pipe.Write(content)
		c.must(err, pipe.Close())
	}
}

func unreplicatedCommit(c *cluster) {
	p, a, b := c.roles()
	uri, err := c.FormationURI(c.ctx, lab.DefaultFormation)
	c.must(err)
	c.crash(a, b)
	outcome := c.meanwhile(p, "CREATE TABLE unheld ()")
	c.awaitSQL(p, commitIsStuck, "t")
	c.must(p.KillPostgres())
	c.must(expect(outcome() != nil, "a commit that no standby holds was acknowledged"))
	c.awaitEvent("StateReported", p.Name+" reports "+string(fsm.ReportLSN))

	doors := []lab.Door{p.Door(), c.Router.Door(), c.Door(uri), c.Door(c.Router.Door().URI + "&options=-cpgbaton.target%3Dprefer-standby")}
	c.throughout(pastUnhealthyAfter, func() error {
		for _, door := range doors {
			brief, cancel := context.WithTimeout(c.ctx, 500*time.Millisecond)
			seen, _ := door.Query(brief, hasTable("unheld"))
			if cancel(); seen == "t" {
				return fmt.Errorf("%s shows the commit", door.URI)
			}
		}
		return nil
	})

	c.must(a.Start())
	c.awaitSQL(a, hasTable("unheld"), c.sql(c.Router.Door(), hasTable("unheld")))
}

func maintenanceThenCrash(c *cluster) {
	p, a, b := c.roles()
	w := c.write()
	c.ctl("enable", "maintenance", "--name", a.Name)
	c.must(p.Host.CutFrom(b.Host))
	c.awaitSQL(p, commitIsStuck, "t") // Only b can acknowledge now, although a still streams.
	c.crash(p)
	c.must(c.Heal(), p.Start())
	w.flow(lab.ViaRouter)
	c.ctl("disable", "maintenance", "--name", a.Name)
	w.audit()
}

func TestADeposedPrimary(t *testing.T) {
	c := start(t, threeNodes)
	c.scenario("refuses writes when it is started with pg_ctl", func(c *cluster) {
		old, w := deposeAndStartByHand(c, func(*lab.Node) {})
		_, err := old.Query(c.ctx, "BEGIN READ WRITE; CREATE TABLE by_hand (); COMMIT")
		c.must(says(fmt.Sprint(err), "recovery"))
		w.audit()
	})
	c.scenario("acknowledges nothing and is stopped when it is started writable", func(c *cluster) {
		old, w := deposeAndStartByHand(c, func(old *lab.Node) { c.must(os.Remove(filepath.Join(old.PGData, "standby.signal"))) })
		outcome := c.meanwhile(old, "CREATE TABLE by_hand ()")
		c.awaitSQL(old, commitIsStuck, "t")
		w.audit()
		c.must(expect(outcome() != nil, "the deposed primary acknowledged a commit"))
		c.wantSQL(old, hasTable("by_hand"), "f")
	})
	c.scenario("counts as stopped only when a busy child of its postmaster is gone", func(c *cluster) {
		p, w := c.primary(), c.write()
		busy := session{c.connect(p.Door())}
		c.meanwhile(busy, "DO $$ BEGIN LOOP END LOOP; END $$")
		c.awaitSQL(p, "SELECT state FROM pg_stat_activity WHERE pid = "+strconv.Itoa(int(busy.PID())), "active")
		c.must(p.KillPostmaster())
		c.awaitEvent("StateReported", p.Name+" reports "+string(fsm.Demoted))
		c.must(expect(!c.alive(p, sandbox.Task{PID: int(busy.PID())}), "%s says that it has stopped, and a backend lives", p.Name))
		w.auditInFlight()
	})
}

func deposeAndStartByHand(c *cluster, meddle func(*lab.Node)) (*lab.Node, writes) {
	old, w := c.primary(), c.write()
	c.crash(old)
	c.successor(old)
	meddle(old)
	c.succeeded(c.run(old.Host, c.PGProgram("pg_ctl"), "start", "--wait", "-D", old.PGData, "-l", "by-hand.log"))
	return old, w
}
