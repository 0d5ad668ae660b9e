package test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/pgbaton/pgbaton/internal/lab"
)

func TestWithArchivesAndLogicalConsumers(t *testing.T) {
	c := start(t, lab.Spec{Monitors: 1, Nodes: 3})
	for _, n := range c.Nodes {
		c.configure(n, "archive_mode", "on")
		c.configure(n, "wal_level", "logical")
		c.configure(n, "archive_command", "true")
	}
	for _, n := range c.Nodes {
		c.must(n.Stop(c.ctx))
		c.mend()
	}
	c.scenario("a switchover outlasts an archive command that hangs", hangingArchiver)
	c.scenario("a switchover outlasts a consumer that never confirms", deafConsumer)
	c.scenario("nobody follows the timeline of an abandoned promotion", abandonedTimeline)
}

func hangingArchiver(c *cluster) {
	p, a, _ := c.roles()
	w := c.write()
	c.configure(p, "archive_command", "sleep 600")
	c.await(func() error {
		c.sql(p, "SELECT pg_switch_wal()")
		tasks, err := p.Host.Tasks()
		c.must(err)
		return expect(says(fmt.Sprint(tasks), "sleep 600") == nil, "the archiver is not busy")
	})
	c.switchOverTo(a)
	w.auditUnnoticed()
	c.configure(p, "archive_command", "true")
}

func deafConsumer(c *cluster) {
	p, a, _ := c.roles()
	c.sql(p, "CREATE PUBLICATION everything FOR ALL TABLES WITH (publish = 'insert')")
	door := p.Door()
	door.URI += "&replication=database&application_name=deaf&wal_sender_timeout=0"
	consumer := session{c.connect(door)}
	c.sql(consumer, "CREATE_REPLICATION_SLOT deaf TEMPORARY LOGICAL pgoutput")
	consumer.Frontend().Send(&pgproto3.Query{String: "START_REPLICATION SLOT deaf LOGICAL 0/0 (proto_version '1', publication_names 'everything')"})
	c.must(consumer.Frontend().Flush())
	w := c.write()
	c.awaitSQL(p, "SELECT state FROM pg_stat_replication WHERE application_name = 'deaf'", "streaming")
	c.switchOverTo(a)
	w.auditUnnoticed()
}

func abandonedTimeline(c *cluster) {
	p, a, _ := c.roles()
	w := c.write()
	archive := filepath.Join(c.Dir, "archive")
	c.must(c.Mkdir(archive))
	for _, n := range c.Nodes {
		defer c.configure(n, "restore_command", fmt.Sprintf("cp '%s'/%%f %%p 2>/dev/null", archive))()
	}
	// This is what a node leaves in a shared archive when it is promoted, and dies before it takes a write.
	timeline := c.state(p).Timeline
	ancestors, err := os.ReadFile(filepath.Join(p.PGData, "pg_wal", fmt.Sprintf("%08X.history", timeline)))
	c.must(err)
	history := fmt.Appendf(ancestors, "\n%d\t%s\tno recovery target specified\n", timeline, c.sql(p, "SELECT pg_current_wal_flush_lsn()"))
	c.must(c.WriteFile(filepath.Join(archive, fmt.Sprintf("%08X.history", timeline+1)), history, 0o600))

	c.must(a.KillPostgres())
	c.wantFollowing(a)
	c.must(p.KillPostgres())
	c.successor(p)
	c.wantFollowing(c.standbys()...)
	w.audit()
}

func switchOverWithAStandbyDown(c *cluster) {
	p, a, b := c.roles()
	w := c.write()
	c.crash(b)
	c.awaitUnhealthy(b)
	c.refused(c.tryCtl("perform", "switchover", "--to", b.Name), b.Name, "ctl wait")
	c.wantPrimary(p)
	c.ctl("perform", "switchover", "--to", a.Name)
	c.wantPrimary(a)
	w.flow()
	w.auditUnnoticed()
}
