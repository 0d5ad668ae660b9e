package postgres

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pgbaton/pgbaton/fsm"
)

func (n *node) promoteTo(timeline fsm.Timeline) {
	n.t.Helper()
	n.detach()
	check(n.t, n.Promote(n.ctx, timeline))
	if seen := n.observe(); seen.InRecovery || seen.Position.Timeline != timeline || !exists(n.dataPath(standbySignal)) {
		n.t.Fatalf("after a promotion to timeline %d: %+v", timeline, seen)
	}
}

func (n *node) rewindOnto(upstream *node) {
	n.t.Helper()
	n.relatesTo(upstream, Diverged)
	check(n.t, n.Stop(n.ctx))
	check(n.t, n.Rewind(n.ctx, upstream.source(), quietly))
	n.follow(upstream)
}

func TestNodesFollowAndRewindAcrossSkippedTimelines(t *testing.T) {
	a := founder(t)
	b, c := a.standby("b"), a.standby("c")
	a.sql(`INSERT INTO rows VALUES (1)`)
	b.reach(a)
	c.reach(a)
	c.detach()
	b.detach()
	a.sql(`INSERT INTO rows VALUES (666)`)
	a.write("server.key", "a's own")
	b.write("server.key", "b's own")
	check(t, a.Kill(a.ctx))

	t.Log("c joins b before b's promotion skips two numbers")
	c.relatesTo(b, Contained)
	c.follow(b)
	b.promoteTo(4)
	b.sql(`INSERT INTO rows VALUES (2)`)
	c.reach(b)
	c.holds("1,2")

	t.Log("the crashed primary is rewound, and keeps its own files")
	a.rewindOnto(b)
	a.holds("1,2")
	if key := read(t, a.dataPath("server.key")); key != "a's own" {
		t.Fatalf("a has %s", key)
	}

	t.Log("a follower restarts across the placeholders, and leads after another gap")
	check(t, c.Kill(c.ctx))
	c.follow(b)
	c.detach()
	b.sql(`INSERT INTO rows VALUES (667)`)
	a.reach(b)
	c.promoteTo(6)
	c.sql(`INSERT INTO rows VALUES (3)`)

	t.Log("a standby that is past the fork is rewound too")
	a.rewindOnto(c)
	a.holds("1,2,3")

	t.Log("a rewind that is interrupted leads to a clone, which destroys nothing")
	check(t, b.Stop(b.ctx))
	interrupted, interrupt := context.WithCancel(b.ctx)
	defer interrupt()
	if err := b.Rewind(interrupted, c.source(), func(_, _ fsm.Bytes) { interrupt() }); err == nil || !b.Poisoned() {
		t.Fatalf("poisoned: %v, after %v", b.Poisoned(), err)
	}
	failsWith(t, b.Start(b.ctx), "only a clone")
	check(t, b.Clone(b.ctx, c.source(), quietly))
	b.follow(c)
	b.holds("1,2,3")
	old, _ := filepath.Glob(b.config.PGData + ".old-*/base")
	if key := read(t, b.dataPath("server.key")); key != "b's own" || len(old) != 1 {
		t.Fatalf("b has %s, and old data in %v", key, old)
	}
}

func TestATimelineThatCameToNothingMisleadsNobody(t *testing.T) {
	a := founder(t)
	b, c := a.standby("b"), a.standby("c")
	b.reach(a)
	c.reach(a)
	check(t, a.Stop(a.ctx))
	end := b.detach()
	c.detach()

	t.Log("both hear of timeline 2, which nobody has, and aim at it")
	for _, n := range []*node{b, c} {
		n.write("pg_wal/00000002.history", fmt.Sprintf("1\t%s\tno recovery target specified\n", end.LSN+1<<20))
		n.eventually("a new target", func() bool { return strings.Contains(read(t, n.LogPath()), "new target timeline is 2") })
	}
	b.promoteTo(3)
	b.sql(`INSERT INTO rows VALUES (1)`)
	c.relatesTo(b, Contained)
	c.follow(b)
	c.holds("1")
	if ancestors, _ := b.readHistory(3); len(ancestors) != 1 || ancestors[0] != end {
		t.Fatalf("timeline 3 descends from %v, want %s", ancestors, end)
	}

	t.Log("a history file with no WAL behind it does not survive a start")
	a.write("pg_wal/00000002.history", "1\t0/1000000\tno recovery target specified\n")
	a.relatesTo(b, Contained)
	if _, err := os.Stat(a.historyPath(2)); err == nil {
		t.Fatal("it did")
	}

	t.Log("the same number on another history is not for pg_rewind")
	a.promoteTo(2)
	a.sql(`INSERT INTO rows VALUES (666)`)
	check(t, a.Stop(a.ctx))
	a.promoteTo(3)
	check(t, a.Stop(a.ctx))
	a.relatesTo(b, Unrelated)
}
