package monitor_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/pgbaton/pgbaton/fsm"
	"github.com/pgbaton/pgbaton/internal/client"
	"github.com/pgbaton/pgbaton/internal/monitor"
)

func waitingFor(keeper string) func(fsm.Status) bool {
	return func(s fsm.Status) bool {
		return strings.Contains(strings.Join(s.Diagnosis, ""), "hears from "+keeper+",")
	}
}

// promoteBehindABackup leaves a as the primary of the backup and in its own eyes, and b as the true one. All are stopped.
func promoteBehindABackup(t *testing.T) (backup *bytes.Buffer, a, b *keeper) {
	m := start(t, monitor.Config{})
	c, keepers := dial(t, m.address), startFormation(t, m.address, "default", "a", "b")
	backup, a, b = new(bytes.Buffer), keepers[0], keepers[1]
	must(t, c.Backup(t.Context(), backup))
	lose(a, b)
	await(t, c, "default", ledByOtherThan("a"))
	m.stop()
	b.stop()
	return backup, a, b
}

func TestAnOldOrEmptyLogNeverUndoesAPromotion(t *testing.T) {
	t.Parallel()
	for _, log := range []string{"restored", "empty"} {
		t.Run(log, func(t *testing.T) {
			t.Parallel()
			backup, a, b := promoteBehindABackup(t)
			dir := t.TempDir()
			if log == "restored" {
				_, err := monitor.Restore(dir, backup)
				must(t, err)
			}
			m := start(t, monitor.Config{DataDir: dir})
			c, promoted := dial(t, m.address), b.orders().Assignment.Revision

			a.start(t, m.address)
			await(t, c, "default", waitingFor("b"))
			if orders, _ := a.link.Orders(); orders.Assignment.Revision != 0 || !orders.Renewal.At.IsZero() {
				t.Fatalf("the old primary was told %+v", orders)
			}
			b.start(t, m.address)
			if s := await(t, c, "default", settledWith(2)); s.Primary != "b" || s.Epoch != 2 || s.Revision <= promoted {
				t.Fatalf("b was promoted by revision %d, and the formation is %+v", promoted, s)
			}
		})
	}
}

func TestARouterThatIsAheadOfEveryKeeperFollowsTheNextGroup(t *testing.T) {
	t.Parallel()
	m := start(t, monitor.Config{})
	c, a := dial(t, m.address), startFormation(t, m.address, "default", "a")[0]
	router := c.RouterLink("default", "")
	background(t, router.Run)
	a.stop()
	var last client.Outcome
	for seconds := range 20 {
		var err error
		last, err = c.Set(t.Context(), "default", fsm.Setting{Key: "stall-after", Value: fmt.Sprint(seconds+20, "s")})
		must(t, err)
	}
	eventually(t, "the router to be ahead", func() bool { topology, _ := router.Topology(); return topology.Revision >= last.Revision })
	m.stop()

	start(t, monitor.Config{Listen: m.address})
	a.start(t, m.address)
	eventually(t, "the router to follow the new log", func() bool {
		topology, _ := router.Topology()
		return topology.Revision < last.Revision && topology.Primary.Name == "a"
	})
}

func TestAKeeperHandsBackOrdersThatItHasYetToStore(t *testing.T) {
	t.Parallel()
	m := start(t, monitor.Config{})
	c, a := dial(t, m.address), startFormation(t, m.address, "default", "a")[0]
	a.stop()
	slow := c.KeeperLink("default", a.registration.Key, func() []byte { return a.orders().Copy })
	slow.Report(a.report())
	background(t, slow.Run)
	setting := fsm.Setting{Key: "stall-after", Value: "7s"}
	set, err := c.Set(t.Context(), "default", setting)
	must(t, err)
	eventually(t, "the orders", func() bool { orders, _ := slow.Orders(); return orders.Assignment.Revision >= set.Revision })
	m.stop()

	start(t, monitor.Config{Listen: m.address})
	if s := await(t, c, "default", func(s fsm.Status) bool { return len(s.Nodes) > 0 }); !slices.Contains(s.Settings, setting) {
		t.Fatalf("the keeper may yet act on revision %d, and the monitor took up %+v", set.Revision, s)
	}
}

func TestAnOperatorCanVouchForAKeeperThatIsGone(t *testing.T) {
	t.Parallel()
	_, _, b := promoteBehindABackup(t)
	m := start(t, monitor.Config{})
	c := dial(t, m.address)
	b.start(t, m.address)
	await(t, c, "default", waitingFor("a"))
	if err := c.Register(t.Context(), b.registration); !client.Refused(err, fsm.TryAgain) {
		t.Fatalf("a registration during recovery gave %v", err)
	}
	_, err := c.Recover(t.Context(), "default")
	must(t, err)
	b.awaitRenewal(t)
}
