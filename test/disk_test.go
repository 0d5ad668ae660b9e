package test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/pgbaton/pgbaton/internal/lab"
)

const (
	smallDisk = 16 << 20
	dataDisk  = 512 << 20
)

func TestFullDisks(t *testing.T) {
	c := layOut(t, threeNodes)
	c.must(c.Monitors[0].Host.MountDisk(c.Monitors[0].Host.Dir, smallDisk))
	for _, n := range c.Nodes {
		c.must(n.Host.MountDisk(n.Host.Dir, dataDisk), c.Mkdir(c.Inside(n.StateDir)), n.Host.MountDisk(n.StateDir, smallDisk))
	}
	c.mend()
	c.scenario("a clone with no room says so and deletes nothing", noRoomToClone)
	c.scenario("a monitor says why it stops and forgets nothing", fullMonitorDisk)
	c.scenario("a keeper that cannot store its orders says so and is not promoted", fullStateDisk)
	c.scenario("a primary that cannot write WAL is replaced and says why", fullWALDisk)
}

func (c *cluster) fill(s *lab.Server, dir string, leave int64) (free func()) {
	c.t.Helper()
	undo, err := s.Host.FillDisk(dir, leave)
	c.must(err)
	return func() { c.must(undo()) }
}

func noRoomToClone(c *cluster) {
	standby := c.standbys()[0]
	c.sql(c.primary(), "CREATE TABLE precious AS SELECT 1")
	c.awaitSQL(standby, hasTable("precious"), "t")
	table := filepath.Join(standby.PGData, c.sql(standby, "SELECT pg_relation_filepath('precious')"))
	outrun(c, standby)
	free := c.fill(standby.Server, standby.Host.Dir, 40<<20)
	c.must(standby.Start())
	c.awaitFinding(standby.Name, "clone", "make room")
	_, err := os.Stat(c.Inside(table))
	c.must(err, expect(c.copiesAside(standby) == nil, "the data was moved, with no room for its replacement"))
	free()
	c.wantCloned(standby)
}

func fullMonitorDisk(c *cluster) {
	monitor, w := c.Monitors[0], c.write()
	free := c.fill(monitor.Server, monitor.Host.Dir, 0)
	// The log reuses its free pages first.
	accepted := 3000
	for c.tryCtl("set", "formation", "drain-timeout", fmt.Sprint(accepted+1, "ms")).Status == 0 {
		accepted++
		c.must(expect(accepted < 4000, "the monitor goes on accepting changes that it cannot store"))
	}
	status, err := monitor.Wait(c.ctx)
	c.must(err, expect(status == 1, "exit status %d", status), says(monitor.Log(), "no space left", "free some space"))
	w.flow()
	free()
	w.auditUnnoticed()
	c.wantNoFailover()
	c.must(expect(len(c.events("SettingChanged")) == accepted-3000, "the log has not the %d changes that were accepted", accepted-3000))
}

func fullStateDisk(c *cluster) {
	p, a, _ := c.roles()
	defer c.setPriority(a, "90")()
	w := c.write()
	free := c.fill(a.Server, a.StateDir, 0)
	c.must(p.KillPostgres())
	c.awaitFinding(a.Name, "no space left")
	w.flow(lab.ViaRouter)
	c.wantSQL(a, inRecovery, "t")
	free()
	w.audit()
}

func fullWALDisk(c *cluster) {
	p, w := c.primary(), c.write()
	free := c.fill(p.Server, p.Host.Dir, 0)
	// Segments that already exist take the WAL for a while.
	c.await(func() error {
		_, _ = p.Query(c.ctx, "SELECT pg_logical_emit_message(false, 'filler', ''), pg_switch_wal()")
		return says(p.PostgresLog(), "PANIC")
	})
	c.successor(p)
	w.flow(lab.ViaRouter)
	c.awaitFinding(p.Name, "no space left")
	free()
	w.audit()
}

func TestDamagedStateFiles(t *testing.T) {
	c := start(t, lab.Spec{Monitors: 1, Nodes: 2})
	c.scenario("a keeper refuses its own and takes up its role again without it", func(c *cluster) {
		p, w := c.primary(), c.write()
		c.must(p.Kill(c.ctx))
		file := filepath.Join(p.StateDir, "state.json")
		// What remains is valid JSON.
		c.rewrite(file, func(old []byte) []byte { return bytes.Replace(old, []byte(`"primary"`), []byte(`"single"`), 1) })
		c.refused(c.run(p.Host, p.Args...), file, "damaged", "remove it")
		w.flow()
		c.must(os.Remove(file))
		w.audit()
	})
	c.scenario("a monitor refuses its own and learns from the keepers without it", func(c *cluster) {
		monitor := c.Monitors[0]
		undoesNothing(c, func() {
			c.must(monitor.Kill(c.ctx))
			stores, err := filepath.Glob(filepath.Join(monitor.DataDir, "*.db"))
			c.must(err, expect(len(stores) == 1, "the monitor's stores are %q", stores))
			c.rewrite(stores[0], func(old []byte) []byte { return old[:len(old)/8] })
			c.refused(c.run(monitor.Host, monitor.Args...), monitor.DataDir, "damaged", "move the directory aside")
			c.must(os.Rename(monitor.DataDir, monitor.DataDir+".damaged"))
		})
	})
}

func (c *cluster) rewrite(file string, change func([]byte) []byte) {
	c.t.Helper()
	content, err := os.ReadFile(file)
	c.must(err)
	changed := change(content)
	c.must(expect(!bytes.Equal(changed, content), "%s is as it was", file), c.WriteFile(file, changed, 0o600))
}
