package test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/pgbaton/pgbaton/internal/lab"
)

// strayWrite goes past the quorum, as no client should, so that it stays with a primary that is cut off.
const strayWrite = "SET synchronous_commit = local; CREATE TABLE stray AS SELECT generate_series(1, 10000)"

func TestCoreRejoin(t *testing.T) {
	c := layOut(t, lab.Spec{Options: isolated, Monitors: 1, Nodes: 4})
	bystander := c.Nodes[3]
	bystander.With("--replication-quorum=false", "--candidate-priority", "0")
	c.mend()
	c.scenario("a primary that went on is rewound", rewindAfterFailover)
	c.scenario("a standby that is past the fork is rewound too", func(c *cluster) { rewindStandby(c, bystander) })
	c.scenario("a standby whose WAL is gone is cloned and its old data is kept", func(c *cluster) {
		outrun(c, bystander)
		c.wantCloned(bystander)
	})
	c.scenario("a rewind that loses its source half-way leads to a clone", interruptedRewind)
	c.scenario("a standby whose data is removed is cloned", func(c *cluster) {
		c.crash(bystander)
		c.must(os.RemoveAll(bystander.PGData))
		c.wantFollowing(bystander)
	})
}

// diverge cuts the primary off, gives it a write of its own, and waits for its successor.
func diverge(c *cluster) (old, successor *lab.Node) {
	old = c.primary()
	c.must(old.Host.Unplug())
	c.sql(old, strayWrite)
	return old, c.successor(old)
}

func rewindAfterFailover(c *cluster) {
	old, _ := diverge(c)
	c.wantRewound(old)
}

func rewindStandby(c *cluster, standby *lab.Node) {
	old := c.primary()
	for _, host := range c.Hosts() {
		if host != old.Host && host != standby.Host {
			c.must(host.CutFrom(old.Host, standby.Host))
		}
	}
	c.sql(old, strayWrite)
	c.awaitSQL(standby, hasTable("stray"), "t")
	c.successor(old)
	c.wantRewound(old, standby)
}

// outrun stops a standby, and has the primary remove the WAL that it would need.
func outrun(c *cluster, standby *lab.Node) {
	p := c.primary()
	c.crash(standby)
	defer c.configure(p, "wal_keep_size", "0")()
	defer c.configure(p, "max_slot_wal_keep_size", "32MB")()
	needed := c.sql(p, "SELECT pg_walfile_name(pg_current_wal_lsn())")
	c.await(func() error {
		c.sql(p, "CREATE TABLE filler (); DROP TABLE filler", "SELECT pg_switch_wal()", "CHECKPOINT")
		return c.answers(p, fmt.Sprintf("SELECT count(*) FROM pg_ls_waldir() WHERE name = '%s'", needed), "0")
	})
}

func interruptedRewind(c *cluster) {
	old, source := diverge(c)
	// pg_rewind copies this file to a pipe that nobody reads, and so stops half-way.
	const name = "half_way"
	pipe := filepath.Join(old.PGData, name)
	c.must(c.WriteFile(filepath.Join(source.PGData, name), []byte("text"), 0o600))
	c.makePipe(old, pipe)
	c.must(c.Heal())
	rewind := c.task(old, "pg_rewind")
	c.await(func() error {
		waitsIn, err := os.ReadFile(fmt.Sprintf("/proc/%d/wchan", rewind.PID))
		return errors.Join(err, expect(slices.Contains([]string{"wait_for_partner", "fifo_open", "pipe_wait"}, string(waitsIn)), "pg_rewind is in %s", waitsIn))
	})
	c.must(source.KillPostgres())
	reader, err := os.OpenFile(pipe, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	c.must(err, reader.Close(), os.Remove(filepath.Join(source.PGData, name)))
	c.wantCloned(old)
	c.wantSQL(old, hasTable("stray"), "f")
}

func (c *cluster) makePipe(n *lab.Node, path string) {
	c.t.Helper()
	c.succeeded(c.run(n.Host, "/bin/sh", "-c", `mkfifo "$0"`, path))
}

// wantFollowing mends the cluster, and wants a new write to reach the nodes.
func (c *cluster) wantFollowing(nodes ...*lab.Node) {
	c.t.Helper()
	c.mend()
	token := c.sql(c.primary(), "CREATE TABLE IF NOT EXISTS token (id uuid); INSERT INTO token VALUES (gen_random_uuid()) RETURNING id")
	for _, n := range nodes {
		c.awaitSQL(n, fmt.Sprintf("SELECT pg_is_in_recovery() FROM token WHERE id = '%s'", token), "t")
	}
}

func (c *cluster) wantRewound(nodes ...*lab.Node) {
	c.t.Helper()
	var before []string
	for _, n := range nodes {
		before = append(before, c.copiesAside(n)...)
	}
	c.wantFollowing(nodes...)
	for _, n := range nodes {
		c.wantSQL(n, hasTable("stray"), "f")
		for _, aside := range c.copiesAside(n) {
			c.must(expect(slices.Contains(before, aside), "%s was cloned, where a rewind would have done", n.Name))
		}
	}
}

// wantCloned is for a node that has not been cloned over other data before.
func (c *cluster) wantCloned(n *lab.Node) {
	c.t.Helper()
	c.wantFollowing(n)
	c.must(expect(len(c.copiesAside(n)) == 1, "the old data of %s is in %q, want one copy", n.Name, c.copiesAside(n)))
}
